import type { Flag, Level } from './command.ts';

// Each script walks the words before the cursor to find the command, whether it has its first operand, and whether the
// last word is a flag that waits for its value. It then looks up "COMMAND FLAG" or "COMMAND" in generated cases.

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
const fishQuoted = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;

interface ValuedFlag {
  /** "COMMAND FLAG", for each spelling. */
  keys: string[];
  value: NonNullable<Flag['value']>;
}

const valuedFlags = (tree: Level[]): ValuedFlag[] =>
  tree.flatMap(({ name, flags }) =>
    flags.flatMap(({ names, value }) => (value ? [{ keys: names.map((flag) => `${name} ${flag}`), value }] : [])),
  );

const flagChoices = ({ flags }: Level): Level['operands'] =>
  flags.flatMap(({ names, description }) => names.map((name) => ({ name, description })));

const lines = (indent: number, texts: string[]): string => texts.map((text) => ' '.repeat(indent) + text).join('\n');

/** The function `_stowage_value`, in the syntax that bash and zsh share. It fails for a flag that takes no value. */
function valueFunction(tree: Level[]): string {
  const cases = valuedFlags(tree).map(
    ({ keys, value }) => `${keys.map(quoted).join('|')}) value=${quoted(value === 'path' ? '/' : value.join(' '))} ;;`,
  );
  return `_stowage_value() {
  case "$1 $2" in
${lines(4, cases)}
    *) return 1 ;;
  esac
}`;
}

const WALK = `if [[ -n $flag ]]; then flag=
    elif [[ $word == -* ]]; then _stowage_value "$command" "$word" && flag=$word
    elif [[ -z $command ]]; then command=$word
    else operand=$word
    fi`;

function bash(tree: Level[]): string {
  const names = (choices: Level['operands']): string => quoted(choices.map(({ name }) => name).join(' '));
  const cases = tree.map(
    (level) => `${quoted(level.name)}) flags=${names(flagChoices(level))} operands=${names(level.operands)} ;;`,
  );
  return `${valueFunction(tree)}

_stowage() {
  local command= operand= flag= value= flags= operands= word typed current choices=
  # COMP_WORDS would split a context such as arn:aws:eks:… at its colons.
  local line=\${COMP_LINE:0:COMP_POINT}
  IFS=$' \\t' read -ra typed <<<"$line"
  [[ $line == *[[:space:]] ]] && typed+=('')
  current=\${typed[\${#typed[@]}-1]}
  for word in "\${typed[@]:1:\${#typed[@]}-2}"; do
    ${WALK}
  done
  if [[ -z $flag && $current == -*=* ]] && _stowage_value "$command" "\${current%%=*}"; then
    flag=\${current%%=*} current=\${current#*=}
  fi
  case $command in
${lines(4, cases)}
  esac
  COMPREPLY=()
  if [[ -n $flag && $value == / ]]; then
    compopt -o filenames 2>/dev/null
    while IFS= read -r word; do COMPREPLY+=("$word"); done < <(compgen -f -- "$current")
    return 0
  elif [[ -n $flag ]]; then choices=$value
  elif [[ $current == -* ]]; then choices=$flags
  elif [[ -z $operand ]]; then choices=$operands
  fi
  COMPREPLY=($(compgen -W "$choices" -- "$current"))
  return 0
}

complete -F _stowage stowage`;
}

function zsh(tree: Level[]): string {
  const described = (choices: Level['operands']): string =>
    choices.map(({ name, description }) => quoted(description ? `${name}:${description}` : name)).join(' ');
  const cases = tree.map(
    (level) =>
      `${quoted(level.name)}) flags=(${described(flagChoices(level))}) operands=(${described(level.operands)}) ;;`,
  );
  return `#compdef stowage

${valueFunction(tree)}

_stowage() {
  local command= operand= flag= value= word
  local -a flags operands
  for word in "\${(@)words[2,CURRENT-1]}"; do
    ${WALK}
  done
  if [[ -z $flag && $PREFIX == -*=* ]] && _stowage_value "$command" "\${PREFIX%%=*}"; then
    flag=\${PREFIX%%=*}
    compset -P 1 '*='
  fi
  case $command in
${lines(4, cases)}
  esac
  if [[ -n $flag && $value == / ]]; then _files
  elif [[ -n $flag ]]; then compadd -- \${=value}
  elif [[ $PREFIX == -* ]]; then _describe flag flags
  elif [[ -z $operand ]]; then _describe command operands
  fi
}

# As a file in fpath, this whole script is the function's body at its first call.
if [[ $funcstack[1] == _stowage ]]; then _stowage "$@"; else compdef _stowage stowage; fi`;
}

function fishFlag({ names, description, value }: Flag): string {
  const spellings = names.map((name) => name.replace(/^--?/, (dashes) => (dashes === '--' ? '-l ' : '-s ')));
  const takes = value === 'path' ? ['-r -F'] : value ? [`-x -a ${fishQuoted(value.join(' '))}`] : [];
  return [...spellings, ...takes, `-d ${fishQuoted(description)}`].join(' ');
}

function fish(tree: Level[]): string {
  const valued = valuedFlags(tree).flatMap(({ keys }) => keys.map(fishQuoted));
  const rules = tree.flatMap(({ name, flags, operands }) => [
    ...flags.map((flag) => `complete -c stowage -n "__stowage_in '${name}'" ${fishFlag(flag)}`),
    ...operands.map(
      (operand) =>
        `complete -c stowage -n "__stowage_in '${name}' first" -a ${operand.name} -d ${fishQuoted(operand.description)}`,
    ),
  ]);
  return `function __stowage_in --argument-names wanted first
    set -l valued ${valued.join(' ')}
    set -l command ''
    set -l operand ''
    set -l flag ''
    for word in (commandline -opc)[2..-1]
        if test -n "$flag"
            set flag ''
        else if string match -q -- '-*' $word
            contains -- "$command $word" $valued; and set flag $word
        else if test -z "$command"
            set command $word
        else
            set operand $word
        end
    end
    test "$command" = "$wanted"; or return 1
    test -z "$first"; or test -z "$operand$flag"
end

complete -c stowage -e
complete -c stowage -f
${rules.join('\n')}`;
}

export const SCRIPTS = { bash, zsh, fish };
