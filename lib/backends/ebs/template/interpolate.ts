import { invalid } from '../errors.ts';
import { FUNCTIONS, type Scalar } from './functions.ts';
import { FIELDS, type Node, type Operand, type Pipeline, parse } from './parse.ts';

type Metadata = ReadonlyMap<string, string>;
type Value = Scalar | Metadata;

interface Scope {
  dot: Value;
  /** A block has a copy of the map and shares the cells, so it can assign to an outer variable but declares its own. */
  variables: Map<string, { value: Value }>;
}

/** Far more than a tag of 256 characters needs, and an end to a template that loops. */
const MOST_STEPS = 1000;
const LONGEST_VALUE = 4096;

/** The template is well formed, and fails for this claim's names. */
const badArguments = (name: string): Error => invalid(`the arguments do not fit ${name} in a tag's template`);

function cellOf({ variables }: Scope, name: string): { value: Value } {
  const cell = variables.get(name);
  if (!cell) throw invalid(`the variable ${name} is not declared in a tag's template`);
  return cell;
}

function fieldOf(holder: Value, field: string): string {
  if (typeof holder !== 'object') throw invalid(`${field} is read from a value without fields: write $${field}`);
  const value = holder.get(FIELDS.get(field) ?? '');
  if (value === undefined) throw invalid(`${field} needs the settings extraCreateMetadata and extraModifyMetadata`);
  return value;
}

/** A piped value is the last argument. */
function call(name: string, operands: Operand[], piped: Value[], scope: Scope): Value {
  const known = FUNCTIONS.get(name);
  if (known) {
    const values = [...operands.map((operand) => evaluate(operand, scope)), ...piped];
    const types = values.map((value) => (typeof value)[0]).join('');
    const result = !types.includes('o') && known.takes.test(types) ? known.apply(...(values as never[])) : undefined;
    if (result === undefined || String(result).length > LONGEST_VALUE) throw badArguments(name);
    return result;
  }
  let last: Value | undefined;
  for (const operand of operands) {
    last = evaluate(operand, scope);
    if (Boolean(last) === (name === 'or')) return last;
  }
  last = piped[0] ?? last;
  if (last === undefined) throw badArguments(name);
  return last;
}

function runPipeline({ commands, into }: Pipeline, scope: Scope): Value {
  let piped: Value[] = [];
  for (const [head, ...rest] of commands) {
    if (head.kind === 'function') piped = [call(head.name, rest, piped, scope)];
    else if (rest.length + piped.length === 0) piped = [evaluate(head, scope)];
    else throw invalid("only a function takes arguments in a tag's template");
  }
  const [value = ''] = piped;
  if (into?.declares) scope.variables.set(into.name, { value });
  else if (into) cellOf(scope, into.name).value = value;
  return value;
}

function evaluate(operand: Operand, scope: Scope): Value {
  if (operand.kind === 'constant') return operand.value;
  if (operand.kind === 'pipeline') return runPipeline(operand, scope);
  if (operand.kind === 'function') return call(operand.name, [], [], scope);
  const value = operand.from === '.' ? scope.dot : cellOf(scope, operand.from).value;
  return operand.field ? fieldOf(value, operand.field) : value;
}

const scopeOf = (dot: Value): Scope => ({ dot, variables: new Map([['$', { value: dot }]]) });
const within = ({ dot, variables }: Scope, next = dot): Scope => ({ dot: next, variables: new Map(variables) });

const textOf = (value: Value): string =>
  typeof value === 'object' ? `{${[...FIELDS.keys()].map((field) => fieldOf(value, field)).join(' ')}}` : `${value}`;

type Jump = 'break' | 'continue' | undefined;

class Execution {
  output = '';
  #steps = 0;
  readonly #definitions: Map<string, Node[]>;

  constructor(definitions: Map<string, Node[]>) {
    this.#definitions = definitions;
  }

  run(nodes: Node[], scope: Scope): Jump {
    if (++this.#steps > MOST_STEPS) throw invalid(`a tag's template takes more than ${MOST_STEPS} steps`);
    for (const node of nodes) {
      const jump = this.#runNode(node, scope);
      if (jump) return jump;
    }
    return undefined;
  }

  #write(text: string): undefined {
    this.output += text;
    if (this.output.length > LONGEST_VALUE) throw invalid("a tag's template gives a value that is far too long");
  }

  #runNode(node: Node, outer: Scope): Jump {
    switch (node.kind) {
      case 'text':
        return this.#write(node.text);
      case 'pipeline': {
        const value = runPipeline(node, outer);
        return this.#write(node.into ? '' : textOf(value));
      }
      case 'break':
      case 'continue':
        return node.kind;
      case 'template': {
        const nodes = this.#definitions.get(node.name);
        if (!nodes) throw invalid(`the template "${node.name}" is not defined`);
        return this.run(nodes, scopeOf(node.pipeline ? runPipeline(node.pipeline, outer) : ''));
      }
      default:
        return this.#runBranch(node, within(outer));
    }
  }

  #runBranch({ kind, pipeline, body, otherwise }: Extract<Node, { body: Node[] }>, scope: Scope): Jump {
    const value = runPipeline(pipeline, scope);
    if (kind !== 'range') {
      return value ? this.run(body, within(scope, kind === 'with' ? value : scope.dot)) : this.run(otherwise, scope);
    }
    if (typeof value !== 'number') throw badArguments('range');
    for (let index = 0; index < value; index++) {
      if (pipeline.into) cellOf(scope, pipeline.into.name).value = index;
      if (this.run(body, within(scope, index)) === 'break') break;
    }
    return value > 0 ? undefined : this.run(otherwise, scope);
  }
}

/** Fills in a tag's value, which is a Go template with the EBS CSI driver's fields and functions. */
export function interpolate(template: string, metadata: Metadata): string {
  const { nodes, definitions } = parse(template);
  const execution = new Execution(definitions);
  const jump = execution.run(nodes, scopeOf(metadata));
  if (jump) throw invalid(`{{${jump}}} in a tag's template is outside a {{range}}`);
  return execution.output;
}
