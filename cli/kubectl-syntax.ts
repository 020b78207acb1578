import { Command, type Option } from 'commander';
import { allNamespacesOption, outputOption, withClusterFlags } from './commands/builder.ts';

/** The flags that may stand before the command's name. */
export const globalOptions = (): Option[] => [
  ...withClusterFlags(new Command(), "the namespace (default: the context's)").options,
  outputOption(),
  allNamespacesOption('every namespace'),
];

/** One flag with its value, or one operand. */
interface Term {
  words: string[];
  option?: Option;
  /** A switch that is turned off, as by `--yes=false`. */
  isOff?: boolean;
}

const SWITCH_VALUES = new Map([
  ['true', true],
  ['false', false],
]);
const DRY_RUN_VALUES = new Map([...SWITCH_VALUES, ['client', true], ['server', true], ['none', false]]);

/** Takes the next term off `words`. What it does not know is passed on, for commander to refuse. */
function takeTerm(words: string[], options: readonly Option[]): Term {
  const word = words.shift() ?? '';
  if (word === '--') return { words: [word, ...words.splice(0)] };
  const [, flag, rest = ''] = /^(--[^=]+|-[^-])(.*)$/s.exec(word) ?? [];
  const option = flag ? options.find(({ short, long }) => flag === short || flag === long) : undefined;
  // Commander would quote an unknown flag with its value, which may be a token.
  if (!flag || !option) return { words: [word.replace(/^(--[^=]+)=.*/s, '$1')] };
  if (!rest) return { option, words: [flag, ...(option.required ? words.splice(0, 1) : [])] };
  const value = rest.replace(/^=/, '');
  if (option.required) return { option, words: [flag, value] };
  if (option.optional) return { option, words: [`${option.long}=${value}`] };
  if (value === rest) {
    // Short flags may be run together, as in -Aojson.
    words.unshift(`-${rest}`);
    return { option, words: [flag] };
  }
  const isOn = (flag === '--dry-run' ? DRY_RUN_VALUES : SWITCH_VALUES).get(value);
  return isOn === undefined ? { words: [word] } : { option, words: [flag], isOff: !isOn };
}

function respell(words: string[], options: readonly Option[]): string[] {
  let terms: Term[] = [];
  while (words.length > 0) {
    const term = takeTerm(words, options);
    terms = term.isOff ? terms.filter(({ option }) => option !== term.option) : [...terms, term];
  }
  return terms.flatMap((term) => term.words);
}

/**
 * Rewrites a command line from kubectl's syntax into commander's. Global flags move behind the command's name, where a
 * command that lacks one refuses it. `-o=json` becomes `-o json`, and `--yes=true` becomes `--yes`.
 */
export function fromKubectlSyntax(program: Command, args: readonly string[]): string[] {
  const globals = globalOptions();
  const words = [...args];
  const leading: string[] = [];
  let term = takeTerm(words, globals);
  for (; term.option; term = takeTerm(words, globals)) {
    leading.push(...(term.isOff ? [`${term.words[0]}=false`] : term.words));
  }
  const [name = ''] = term.words;
  const command = program.commands.find((each) => each.name() === name);
  if (command) return [name, ...respell([...leading, ...words], command.options)];
  return name ? [...term.words, ...words] : [];
}
