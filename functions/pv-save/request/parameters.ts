import type { Parameters } from '../../../lib/backends/backend.ts';
import { InputError } from '../../../lib/errors.ts';
import type { SecretRef } from '../../../lib/kube/secrets.ts';

const PREFIX = 'csi.storage.k8s.io/';

/** Each use of a Secret, with the stem of its legacy spelling if it has one. */
const SECRET_USES = {
  provisioner: 'csiProvisioner',
  'controller-publish': 'csiControllerPublish',
  'node-stage': 'csiNodeStage',
  'node-publish': 'csiNodePublish',
  'controller-expand': undefined,
  'node-expand': undefined,
  'controller-modify': undefined,
};

export type SecretUse = keyof typeof SECRET_USES;
export const ALL_SECRET_USES = Object.keys(SECRET_USES) as SecretUse[];

const RESERVED_KEYS = new Set([
  `${PREFIX}fstype`,
  ...['', ...Object.keys(SECRET_USES).map((use) => `${use}-`)].flatMap((use) => [
    `${PREFIX}${use}secret-name`,
    `${PREFIX}${use}secret-namespace`,
  ]),
]);

const LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
const VALID = {
  name: new RegExp(`^(?=.{1,253}$)${LABEL}(\\.${LABEL})*$`),
  namespace: new RegExp(`^(?=.{1,63}$)${LABEL}$`),
};

/** A class's parameters as the driver gets them. */
export function driverParameters(parameters: Parameters): Parameters {
  const unknown = Object.keys(parameters).find((key) => key.startsWith(PREFIX) && !RESERVED_KEYS.has(key));
  if (unknown) throw new InputError(`unknown parameter ${unknown}: the prefix ${PREFIX} is reserved`);
  return Object.fromEntries(Object.entries(parameters).filter(([key]) => !key.startsWith(PREFIX)));
}

export function fsTypeOf(parameters: Parameters): string | undefined {
  const given = Object.entries(parameters).filter(
    ([key]) => key === `${PREFIX}fstype` || key.toLowerCase() === 'fstype',
  );
  if (given.length > 1) throw new InputError(`the fsType is given twice: ${given.map(([key]) => key).join(' and ')}`);
  return given[0]?.[1] || undefined;
}

/** What a Secret's templates may refer to. */
interface TemplateScope {
  pvName: string;
  claim: { name?: string; namespace?: string; annotations?: Record<string, string> };
}

type Template = [key: string, text: string];
type Part = keyof SecretRef;

function findTemplate(parameters: Parameters, keys: string[]): Template | undefined {
  const given = Object.entries(parameters).filter(([key]) => keys.includes(key));
  if (given.length > 1) throw new InputError(`${keys.join(' and ')} are two spellings of one parameter: give one`);
  return given[0];
}

/** A claim's author chooses its name and annotations, so neither may choose the Secret's namespace. */
function tokensFor(part: Part, { pvName, claim }: TemplateScope): Map<string, string | undefined> {
  const tokens = new Map([
    ['pv.name', pvName],
    ['pvc.namespace', claim.namespace],
  ]);
  if (part === 'namespace') return tokens;
  tokens.set('pvc.name', claim.name);
  for (const [key, value] of Object.entries(claim.annotations ?? {})) tokens.set(`pvc.annotations['${key}']`, value);
  return tokens;
}

function expand(part: Part, [key, text]: Template, scope: TemplateScope): string {
  const tokens = tokensFor(part, scope);
  const result = text.replace(/\$\{([^}]*)\}/g, (whole, token: string) => {
    const value = tokens.get(token);
    if (value === undefined) throw new InputError(`${key}: ${whole} is unknown, or has no value for this claim`);
    return value;
  });
  if (!VALID[part].test(result)) throw new InputError(`${key}: ${JSON.stringify(result)} is not a valid ${part}`);
  return result;
}

function resolvePair(
  parameters: Parameters,
  [stem, legacyStem]: [string, string?],
  scope: TemplateScope,
): SecretRef | undefined {
  const keys = (part: string, legacyPart: string): string[] => [
    `${PREFIX}${stem}-${part}`,
    ...(legacyStem ? [`${legacyStem}Secret${legacyPart}`] : []),
  ];
  const name = findTemplate(parameters, keys('name', 'Name'));
  const namespace = findTemplate(parameters, keys('namespace', 'Namespace'));
  if (!name && !namespace) return undefined;
  if (!name || !namespace) {
    throw new InputError(`${(name ?? namespace)?.[0]} needs ${PREFIX}${stem}-${name ? 'namespace' : 'name'} beside it`);
  }
  return { name: expand('name', name, scope), namespace: expand('namespace', namespace, scope) };
}

/** The Secret that a class names for one use, or else the one that it names for all. */
export function secretFor(use: SecretUse, parameters: Parameters, scope: TemplateScope): SecretRef | undefined {
  return (
    resolvePair(parameters, [`${use}-secret`, SECRET_USES[use]], scope) ?? resolvePair(parameters, ['secret'], scope)
  );
}
