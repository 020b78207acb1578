import type { KubeObject } from '../../../../lib/kube/objects.ts';
import { ANY, type Reference } from '../inventory.ts';

export type Fields = Record<string, unknown>;

/** Where in an object a value is. */
interface Place {
  key: string;
  parentKey: string;
  /** What the nearest enclosing fields say of a namespace. */
  namespaces: string[];
  /** The value is the `name` of a reference that has its own `namespace`. */
  qualified?: boolean;
  /** Whether a value counts here although its key says nothing of claims. */
  takesMentions: boolean;
}

const CLAIM_WORD = /claim|pvc|datavolume/i;
/** `claimName`, `existingClaim`, `sourcePVC`, `pvc_names`, `dataVolumeTemplates`. */
const CLAIM_KEY = /((claim|pvc|datavolume)s?[-_.]?(name|ref)?s?|dataVolumeTemplates)$/i;
/** In free text, only after these is a placeholder taken for a claim's name. Alerts have "claim {{ name }} is full". */
const CLAIM_NAME_KEY = /(claim_?name|existing_?claim|pvc_?name(_?template)?)$/i;
/** `claimPrefix`, `pvcNameTemplate`: the value is only a part or a form of a claim's name. */
const FORM_KEY = /(claim|pvc)s?[-_.]?(name[-_.]?)?(?<form>template|pattern|format|prefix|suffix)$/i;
const VOLUME_WORD = /vol(ume|-)|disk|mount/i;
/** `volume`, `volumeName`, `mounts`, `diskID`. It may hold the name of a claim, a PV or an EBS volume, or of none. */
const VOLUME_KEY = /(volume|pv|disk|mount|storage|persistence)s?[-_.]?(name|ref|id|handle)?s?$/i;
/** An object with such a field has claims made for it. */
const STORAGE_KEY =
  /(claim|pvc).*(template|spec)|^(accessModes|persistence|volumeClaim)$|storage(Class(Name)?|Size)?$/i;
/** The names under these are of other things. */
const OTHER_KEY =
  /(secret|configmap|service|serviceaccount|class|container|namespace)s?(key)?(name|ref)?s?$|^(kind|type|key|ports?|backendRefs|(sub|mount)path)$/i;
/** Prose, selectors, schemas, and what a scanner has found. */
const SKIPPED_KEY = /^(description|message|summary|matchLabels|matchExpressions|violations|openAPIV3Schema)$/;
const NAMESPACE_KEY = /namespaces?$/i;
/** An object that names more namespaces than this is taken to name all of them, so that its references do not multiply. */
const MOST_NAMESPACES = 20;
const CLAIM_KIND = /^(PersistentVolumeClaim|PVC|DataVolume)s?$/i;
const VOLUME_KIND = /^(PersistentVolume|PV)s?$/i;

/** `{{a}}`, `$(a)`, `${a}`, `{a}`, `$A`, `%s` and `%(a)s`. Each is bounded, so that no text takes more than linear time. */
const PLACEHOLDER =
  /\{\{[^{}]{0,200}\}\}|\$\([^()\s]{0,200}\)|\$?\{[\w.:=-]{1,100}\}|\$[A-Za-z_]\w*|%(?:\(\w{1,100}\))?[sdv]/g;
const WORD = new RegExp(`(?:${PLACEHOLDER.source}|[\\w.-]+){1,50}`, 'g');
const NAME = /^[a-z0-9*][a-z0-9.*-]{0,252}$/;
/** No text holds a provisioned PV's name or an EBS volume's id by coincidence. */
export const PROVISIONED_NAME = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
export const EBS_ID = /^vol-[0-9a-f]{8,17}$/;
/** An entry of Flux's or kpt's inventory. */
const INVENTORY_ID = /^(?<namespace>[a-z0-9-]+)_(?<name>[a-z0-9.-]+)__PersistentVolumeClaim$/;
const INVENTORY_PV = /^_(?<name>[a-z0-9.-]+)__PersistentVolume$/;
const PATH = /^(?<namespace>[a-z0-9-]+)\/(?<name>[a-z0-9.-]+)$/;

export const isFields = (value: unknown): value is Fields => typeof value === 'object' && value !== null;
const isText = (value: unknown): value is string => typeof value === 'string' && value !== '';

const isUnder = (keys: RegExp, { key, parentKey }: Place): boolean =>
  keys.test(key) || (/^names?$/.test(key) && keys.test(parentKey));

const namesClaim = (place: Place): boolean => isUnder(CLAIM_KEY, place);

const namesStorage = (place: Place): boolean => namesClaim(place) || isUnder(VOLUME_KEY, place);

/** Whether a match is unlikely to be a coincidence: the name is more than one plain word, or its key is about storage. */
const isDistinctive = (name: string, place: Place): boolean => /[^a-z]/.test(name) || namesStorage(place);

const namesOther = ({ key, parentKey }: Place): boolean =>
  OTHER_KEY.test(key) ||
  /(labels|selector)$/i.test(parentKey) ||
  (key === 'name' && (OTHER_KEY.test(parentKey) || parentKey === 'env'));

/** The key that a `kind` stands for, for the name beside it. */
function subjectOf(kind: unknown): string | undefined {
  if (!isText(kind)) return undefined;
  if (CLAIM_KIND.test(kind)) return 'claim';
  return VOLUME_KIND.test(kind) ? 'volume' : undefined;
}

function namespacesIn(fields: Fields): string[] {
  const stated = Object.keys(fields).flatMap((key) => (NAMESPACE_KEY.test(key) ? fields[key] : []));
  if (stated.length > MOST_NAMESPACES) return [ANY];
  return stated.filter(isText).map((name) => (/[{$*]/.test(name) ? ANY : name));
}

/** Which names are worth keeping. */
interface Wanted {
  isClaim(name: string): boolean;
  /** Of a PV's name, or an EBS volume's id. */
  isVolume?(name: string): boolean;
}

/** One walk over one object. It goes by the words in keys, and so needs no schema. */
class Search {
  readonly #found: { name: string; how: Reference['how']; place: Place }[] = [];
  /** Values that are nothing but a placeholder. */
  readonly #open: { parameter: string; place: Place }[] = [];
  readonly #parameters = new Map<string, string>();
  readonly #namespaces = new Set<string>();
  readonly #volumes = new Set<string>();
  /** A pod's volume has a name of its own, which is not its claim's. */
  readonly #podVolumes = new Set<string>();
  readonly #wanted: Wanted;
  readonly #strict: boolean;
  #hasStorage = false;

  constructor(wanted: Wanted, strict: boolean) {
    this.#wanted = wanted;
    this.#strict = strict;
  }

  visit(value: unknown, place: Place): void {
    if (isText(value)) this.#visitText(value, place);
    else if (Array.isArray(value)) for (const item of value) this.visit(item, place);
    else if (isFields(value)) this.#visitFields(value, place);
  }

  references({ name: ownName, namespace: ownNamespace }: KubeObject['metadata']): Reference[] {
    for (const { parameter, place } of this.#open) {
      const value = this.#parameters.get(parameter);
      if (value && NAME.test(value)) this.#add(value, 'name', place);
      // The template could name any claim. It counts only in its own namespace, or it would mark every claim in the
      // cluster as used.
      else if (ownNamespace) this.#add(ANY, 'pattern', { ...place, namespaces: [ownNamespace], qualified: true });
    }
    const stated = this.#namespaces.size > MOST_NAMESPACES ? [ANY] : [...this.#namespaces];
    const around = ownNamespace ? [...new Set([ownNamespace, ...stated])] : undefined;
    const references = this.#found.flatMap(({ name, how, place }) => {
      const { namespaces, qualified, parentKey } = place;
      if (/mounts?$/i.test(parentKey) && how === 'mention' && this.#podVolumes.has(name)) return [];
      const scope = (qualified ? namespaces : around) ?? (namespaces.length > 0 ? namespaces : [ANY]);
      const likely = scope.filter((namespace) => namespace !== ANY || how !== 'mention' || isDistinctive(name, place));
      return likely.map((namespace): Reference => ({ namespace, name, how }));
    });
    const derived = this.#hasStorage ? (around ?? stated).filter((namespace) => namespace !== ANY) : [];
    references.push(...derived.map((namespace): Reference => ({ namespace, name: ownName, how: 'derived' })));
    for (const name of this.#volumes) references.push({ namespace: '', name, how: 'volume' });
    return [...new Map(references.map((each) => [`${each.how} ${each.namespace}/${each.name}`, each])).values()];
  }

  #add(name: string, how: Reference['how'], place: Place): void {
    if (how === 'pattern' || this.#wanted.isClaim(name)) this.#found.push({ name, how, place });
  }

  /** A word that no key says is a claim's name. It may be one all the same, or a volume's. */
  #consider(word: string, place: Place): void {
    const [isClaim, isVolume] = [this.#wanted.isClaim(word), this.#wanted.isVolume?.(word)];
    if (!isClaim && !isVolume) return;
    const isPlausible = (place.takesMentions || namesStorage(place)) && !namesOther(place);
    if (isClaim && isPlausible && !this.#strict) this.#add(word, 'mention', place);
    const isUnique = PROVISIONED_NAME.test(word) || EBS_ID.test(word);
    if (isVolume && (isUnique || (isPlausible && isDistinctive(word, place)))) this.#volumes.add(word);
  }

  #visitFields(fields: Fields, outer: Place): void {
    const stated = namespacesIn(fields);
    for (const namespace of stated) this.#namespaces.add(namespace);
    const manifest = isFields(fields.metadata) ? namespacesIn(fields.metadata) : [];
    const namespaces = [stated, manifest].find((some) => some.length > 0) ?? outer.namespaces;
    const mayMapNames = namesStorage(outer);
    for (const key in fields) {
      if (mayMapNames) this.#consider(key, outer);
      if (SKIPPED_KEY.test(key)) continue;
      if (outer.takesMentions && STORAGE_KEY.test(key)) this.#hasStorage = true;
      const place = { key, parentKey: outer.key, namespaces, takesMentions: outer.takesMentions };
      this.visit(fields[key], this.#placeAmong(fields, place));
    }
  }

  /** Some fields take their meaning from the fields beside them. */
  #placeAmong(fields: Fields, place: Place): Place {
    const { key, parentKey } = place;
    const { kind, name } = fields;
    const subject = subjectOf(kind) ?? parentKey;
    if (key === 'metadata') return { ...place, key: subject };
    if (key === 'name') return this.#placeOfName(fields, { ...place, parentKey: subject });
    if (!/^(value|default)$/.test(key)) return place;
    // A parameter, a variable or a patch: its name or path is its value's key.
    const parameter = [name, fields.key, fields.path].find(isText) ?? parentKey;
    const value = fields[key];
    if (isText(value) && NAME.test(value)) this.#parameters.set(parameter, value);
    return { ...place, key: parameter };
  }

  #placeOfName(fields: Fields, place: Place): Place {
    const { kind, name, namespace, persistentVolumeClaim, emptyDir, configMap, secret } = fields;
    const isOther = isText(kind) && /^[A-Z]/.test(kind) && !/volume|storage|disk|claim|^pv$/i.test(kind);
    const isVolume = Boolean(persistentVolumeClaim ?? emptyDir ?? configMap ?? secret);
    if (isVolume && isText(name)) this.#podVolumes.add(name);
    if (place.parentKey !== 'claim' && (isOther || isVolume)) return { ...place, parentKey: '', takesMentions: false };
    return { ...place, qualified: isText(namespace) };
  }

  #visitText(text: string, place: Place): void {
    if (NAME.test(text)) this.#consider(text, place);
    if (this.#addForm(text, place) || (namesClaim(place) && this.#addName(text, place)) || NAME.test(text)) return;
    this.#visitPath(text, place);
    if (CLAIM_WORD.test(text) || VOLUME_WORD.test(text) || namesStorage(place)) this.#visitWords(text, place);
  }

  #visitPath(text: string, place: Place): void {
    const pv = INVENTORY_PV.exec(text)?.groups?.name;
    if (pv && this.#wanted.isVolume?.(pv)) this.#volumes.add(pv);
    const entry = INVENTORY_ID.exec(text);
    const { namespace, name } = (entry ?? PATH.exec(text))?.groups ?? {};
    if (!namespace || !name) return;
    const there = { ...place, namespaces: [namespace], qualified: true };
    if (entry || namesClaim(place)) this.#add(name, 'name', there);
    else this.#consider(name, there);
  }

  /** Returns whether the key says that the text is a form of claims' names, and it is one. */
  #addForm(text: string, place: Place): boolean {
    const form = FORM_KEY.exec(place.key)?.groups?.form?.toLowerCase();
    if (!form) return false;
    const template = { prefix: `${text}${ANY}`, suffix: `${ANY}${text}` }[form] ?? text;
    return template.replace(PLACEHOLDER, ANY).includes(ANY) && this.#addName(template, place);
  }

  /** Returns whether the text is a name, or a template of one. */
  #addName(text: string, place: Place): boolean {
    const name = text.trim().replace(PLACEHOLDER, ANY);
    if (!NAME.test(name)) return false;
    if (!name.includes(ANY)) this.#add(name, 'name', place);
    else if (/[a-z0-9]/.test(name)) this.#add(name, 'pattern', place);
    else {
      const words = text.slice(-200).match(/[\w-]+/g);
      this.#open.push({ parameter: words?.at(-1) ?? '', place });
    }
    return true;
  }

  /** Embedded YAML, JSON, TOML, a command line or a URL. It is not parsed, since templates do not parse: a word's key is the word before it. */
  #visitWords(text: string, outer: Place): void {
    let [parentKey, key] = ['', ''];
    // Any of its words may be a name only if the text is about claims, or is the value of a volume.
    const isOfStorage = namesStorage(outer) && !namesOther(outer);
    const takesMentions = isOfStorage || (outer.takesMentions && CLAIM_WORD.test(text));
    for (const [word] of text.matchAll(WORD)) {
      if (word === '-') continue;
      const place = { ...outer, key, parentKey, takesMentions };
      this.#visitWord(word, place, outer);
      if (NAME.test(word)) this.#consider(word, isOfStorage && !namesOther(place) ? outer : place);
      [parentKey, key] = [key, word.slice(-100)];
    }
  }

  #visitWord(word: string, place: Place, outer: Place): void {
    const isName = NAME.test(word);
    if (isName && NAMESPACE_KEY.test(place.key)) this.#namespaces.add(word);
    else if (isName ? namesClaim(place) : CLAIM_NAME_KEY.test(place.key)) this.#addName(word, place);
    else if (!this.#addForm(word, place) && isName && namesClaim(outer) && !namesOther(place))
      this.#add(word, 'mention', place);
  }
}

/**
 * Finds the places in an object of any kind that name a claim or a volume, or may. In `status` and annotations a name
 * counts only where its key speaks of storage, and with `strict` a claim's only where the key says that it is a claim's.
 */
export function findReferences(
  { metadata, apiVersion: _version, kind: _kind, ...body }: KubeObject & Fields,
  wanted: Wanted,
  strict = false,
): Reference[] {
  const search = new Search(wanted, strict);
  const { status, ...declared } = body;
  const { 'kubectl.kubernetes.io/last-applied-configuration': _copy, ...annotations } = metadata.annotations ?? {};
  const top = { key: '', parentKey: '', namespaces: [] };
  search.visit(declared, { ...top, takesMentions: !strict });
  search.visit([status, annotations], { ...top, takesMentions: false });
  return search.references(metadata);
}
