import { unescape as decodePercents } from 'node:querystring';
import { errorFields, errorMessage } from './errors.ts';

/** A shorter value, such as `1`, hides nothing, and blanking it would garble the text. */
const SHORTEST_SECRET = 3;
/** A shorter value may be part of another word by chance, so it is blanked only where it stands alone. */
const SHORTEST_UNMISTAKABLE = 8;

const JSON_ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g;
const PERCENT_ESCAPE = /%[0-7][\da-f]|%[c-f][\da-f](?:%[89ab][\da-f]){1,3}/gi;
const LETTER_OR_DIGIT = /[\p{L}\p{N}]/u;

/** A text with some escapes undone. `offsets[i]` is where character `i` began in the original. The last is its end. */
interface Decoded {
  text: string;
  offsets: number[];
}

function undo({ text, offsets }: Decoded, escapes: RegExp, decode: (sequence: string) => string): Decoded {
  const pieces: number[][] = [];
  let copied = 0;
  const decoded = text.replace(escapes, (sequence: string, at: number) => {
    const characters = decode(sequence);
    pieces.push(offsets.slice(copied, at), Array(characters.length).fill(offsets[at]));
    copied = at + sequence.length;
    return characters;
  });
  return { text: decoded, offsets: [...pieces.flat(), ...offsets.slice(copied)] };
}

/** Encoders differ in which characters they escape, so the text is decoded instead of the value being encoded. */
function decodings(text: string): Decoded[] {
  const fromJson = (source: Decoded): Decoded => undo(source, JSON_ESCAPE, (sequence) => JSON.parse(`"${sequence}"`));
  const fromUrl = (source: Decoded): Decoded => undo(source, PERCENT_ESCAPE, decodePercents);
  const plain = { text, offsets: Array.from({ length: text.length + 1 }, (_, index) => index) };
  const query = { ...plain, text: text.replaceAll('+', ' ') };
  return [plain, fromJson(plain), fromJson(fromJson(plain)), fromUrl(plain), fromUrl(query)];
}

/** The value, each of its lines, and its base64. */
function formsOf(value: string): string[] {
  const encoded = [value, value.trim()].flatMap((whole) => {
    const bytes = Buffer.from(whole);
    return [bytes.toString('base64'), bytes.toString('base64url')];
  });
  return [value, ...value.split('\n'), ...encoded].map((form) => form.trim());
}

function* occurrences(text: string, secret: string): Generator<number> {
  for (let at = text.indexOf(secret); at >= 0; at = text.indexOf(secret, at + 1)) {
    const neighbours = text.charAt(at - 1) + text.charAt(at + secret.length);
    if (secret.length >= SHORTEST_UNMISTAKABLE || !LETTER_OR_DIGIT.test(neighbours)) yield at;
  }
}

/** Blanks out secret values that a peer quoted, whole or by the line: as they are, in JSON, in a URL or in base64. */
export function redact(text: string, values: string[]): string {
  const longEnough = (form: string): boolean => form.trim().length >= SHORTEST_SECRET;
  const secrets = new Set(values.filter(longEnough).flatMap(formsOf).filter(longEnough));
  const hidden = new Uint8Array(text.length);
  for (const { text: decoded, offsets } of decodings(text)) {
    for (const secret of secrets) {
      for (const at of occurrences(decoded, secret)) hidden.fill(1, offsets[at], offsets[at + secret.length]);
    }
  }
  const shown = (character: string, at: number): string => {
    if (!hidden[at]) return character;
    return hidden[at - 1] ? '' : '[redacted]';
  };
  return text.split('').map(shown).join('');
}

const MAX_QUOTE_LENGTH = 512;

/** Collects secret values as an attempt learns them, and keeps them out of the errors that it shows. */
export class Redactor {
  readonly #values: Set<string>;

  constructor(values: string[]) {
    this.#values = new Set(values);
  }

  add(values: string[]): void {
    for (const value of values) this.#values.add(value);
  }

  /** Returns an error's message, fit for an Event or a status. */
  quote(error: unknown): string {
    return redact(errorMessage(error), [...this.#values]).slice(0, MAX_QUOTE_LENGTH);
  }

  /** Returns a copy of an error, with its stack and its causes, that is fit for the log. */
  redactError(error: unknown): Error {
    const { stack = '', cause } = errorFields(error);
    const values = [...this.#values];
    const copy = new Error(this.quote(error), { cause: cause && redact(cause, values) });
    return Object.assign(copy, { stack: redact(stack, values) });
  }
}
