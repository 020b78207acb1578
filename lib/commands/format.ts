import { Document, visit } from 'yaml';
import { MINUTE, SECOND } from '../clock.ts';
import { InputError } from '../errors.ts';

/** kubectl's global flags, which every command that reaches a cluster takes. */
export interface ClusterOptions {
  kubeconfig?: string;
  context?: string;
  cluster?: string;
  user?: string;
  namespace?: string;
  server?: string;
  tlsServerName?: string;
  certificateAuthority?: string;
  insecureSkipTlsVerify?: boolean;
  token?: string;
  clientCertificate?: string;
  clientKey?: string;
  as?: string;
  asUid?: string;
  asGroup?: string[];
  /** Milliseconds. 0 is no limit. */
  requestTimeout?: number;
}

export interface CommonOptions extends ClusterOptions {
  output: 'table' | 'json' | 'yaml';
}

/** The flags by which a command picks what it acts on. `namespace` is set only if `-n` was given. */
export interface SelectionOptions {
  namespace?: string;
  allNamespaces?: boolean;
  all?: boolean;
  selector?: string;
  yes?: boolean;
}

export function refuseFirst(mistakes: [isMade: unknown, message: string][]): void {
  for (const [isMade, message] of mistakes) if (isMade) throw new InputError(message);
}

/** What a command has to say: `data` for scripts, `lines` for people. */
export interface Report {
  data: object;
  lines: string[];
  /** The exit code is 1. */
  failed?: boolean;
}

/** Drivers and providers write some of this text, and must not be able to steer the terminal. */
export const plain = (text: string): string => text.replace(/[\p{Cc}\p{Bidi_Control}]+/gu, ' ');

/** Strings that need no quotes, apart from words such as `no` and `null`, which the YAML library quotes itself. */
const BARE_STRING = /^[A-Za-z][ -~]*$/;
/** JSON leaves these raw. YAML 1.1 takes some for line breaks and forbids others. */
const UNPRINTABLE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff\p{Bidi_Control}]/gu;
/** YAML 1.1 reads 1e-7 as a string, and 1.0e-7 as a number. */
const MISSING_FRACTION = /(?<=(?:^ *(?:- )+|: )-?\d)(?=e[-+]\d+$)/gm;

/** The data of `-o json` as YAML, with no final newline. Strings such as `no` and `1e3` stay strings in 1.1 and 1.2. */
export function toYaml(data: object): string {
  const document = new Document(JSON.parse(JSON.stringify(data)), { compat: 'yaml-1.1' });
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value === 'string' && !BARE_STRING.test(node.value)) node.type = 'QUOTE_DOUBLE';
    },
  });
  return document
    .toString({ lineWidth: 0, doubleQuotedAsJSON: true })
    .replace(UNPRINTABLE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .replace(MISSING_FRACTION, '.0')
    .trimEnd();
}

export function print({ data, lines, failed }: Report, output: CommonOptions['output']): void {
  if (output === 'table') console.log(lines.map(plain).join('\n'));
  else console.log(output === 'json' ? JSON.stringify(data, null, 2) : toYaml(data));
  if (failed) process.exitCode = 1;
}

/** Without rows it has no head either. */
export function table(head: string[], rows: (string | number | undefined)[][]): string[] {
  if (rows.length === 0) return [];
  const cells = [head, ...rows].map((row) => row.map((cell) => plain(String(cell ?? '')) || '-'));
  const widths = head.map((_, column) => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('   ')
      .trimEnd(),
  );
}

/** A heading and its lines, or nothing if there are no lines. */
export const section = (heading: string, lines: string[]): string[] =>
  lines.length > 0 ? ['', `${heading}:`, ...lines.map((line) => `  ${line}`)] : [];

/** Keeps the sentences whose condition holds, of a list such as `[isLate && 'It is late']`. */
export const given = (sentences: (string | false | undefined)[]): string[] => sentences.flatMap((each) => each || []);

const UNITS: [string, number][] = [
  ['d', 24 * 60 * MINUTE],
  ['h', 60 * MINUTE],
  ['m', MINUTE],
];

/** As kubectl shows an age. */
export function span(ms: number): string {
  const [unit, size] = UNITS.find(([, length]) => ms >= 2 * length) ?? ['s', SECOND];
  return `${Math.max(0, Math.floor(ms / size))}${unit}`;
}

export const count = (amount: number, one: string, many = `${one}s`): string =>
  `${amount} ${amount === 1 ? one : many}`;

export const NOT_CONFIRMED = 'Nothing was changed. Add --yes to go ahead.';
