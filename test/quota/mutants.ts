import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { build } from 'esbuild';
import { packageFile } from '../../lib/package-file.ts';

/** Each takes one of the protocol's rules out of the source, as [file in functions/quota, text, replacement]. */
export const MUTANTS = {
  'a grant is conditional on the limit': [['store/counter.ts', 'value: room', 'value: 10n ** 30n']],
  "a grant is checked against the pool's total": [
    ['store/counter.ts', "const path = field('total', name);", "const path = field('used', this.#keys.member, name);"],
  ],
  'a changed quota is recounted first': [['lookup.ts', 'quota.scopes, covered, versions, since]', 'quota.scopes]']],
  'requests for one object are charged at their largest': [
    ['admission/fit.ts', 'const full = subtractNonNegative(', 'const full = paid ? EMPTY : subtractNonNegative('],
  ],
  'every quota must grant': [
    ['admission/reserve.ts', 'granted.length < planned.size', 'granted.length === 0 && planned.size'],
  ],
  'every quota must have its record': [['admission/reserve.ts', '.every(Boolean)', '.every(() => true)']],
  'a record never replaces a void marker': [
    ['store/reservations.ts', "{ path: 'writer', is: '=', value: writer }", "{ path: 'pk', is: 'present' }"],
  ],
  'a discounted grant ends the epoch': [['store/counter.ts', 'if (discountedAt) {', 'if (false) {']],
  'a recount commits only in its epoch': [
    ['store/counter.ts', "[this.#is('epoch', current)]", '[]'],
    ['recount/recount.ts', 'read?.epoch !== began.epoch', '!read'],
  ],
  'the clock is read before the list': [['recount/recount.ts', 'at: countedAt', 'at: clock.now()']],
  'gaps are voided': [['recount/recount.ts', 'records.void(number, clock.now())', 'undefined']],
  'a record that beats its void marker is counted': [
    ['store/reservations.ts', 'await this.#table.get(this.#key(number))', 'marker'],
  ],
  'void markers stay until their deadline': [['recount/calculate-usage.ts', ' && voidUntil < beforeList.at', '']],
  'a recount adds a difference': [
    [
      'recount/recount.ts',
      'commit(began, read,',
      'commit(began, { ...read, used: (await readMember(cluster, keys)).used },',
    ],
  ],
  'reservations go only after the commit': [
    [
      'recount/recount.ts',
      '  const epoch =',
      'await Promise.all(result.finished.map((each) => records.remove(each))); const epoch =',
    ],
  ],
  'a reservation outlasts the longest write': [
    ['store/reservations.ts', 'RESERVATION_LIFETIME = MINUTE', 'RESERVATION_LIFETIME = 15 * SECOND'],
  ],
  'an update is not spent by its UID': [
    ['recount/calculate-usage.ts', 'if (reservation.replaces === undefined) return', 'return'],
  ],
  'an update is spent only by a later list': [['recount/calculate-usage.ts', 'number <= beforeList.seq &&', '']],
  'a deletion frees only its own UID': [['store/reservations.ts', 'reservation.uid === uid', 'true']],
  'a carried namespace keeps its reservations': [
    ['recount/carry-over.ts', '[...changedIn, ...reserved]', 'changedIn'],
    ['recount/calculate-usage.ts', 'if (carried.has(reservation.namespace)) return false;', ''],
  ],
  'a carried namespace keeps its usage': [
    ['recount/calculate-usage.ts', '...carried.values().map((usage) => usage.observed)', ''],
  ],
  'a refusal rests on a new recount': [
    [
      'admission/decide.ts',
      'const { counted } = state;',
      'const counted = state.total; history.fullyRecounted.add(quota.uid); history.graceEnds = 0;',
    ],
  ],
};

const ENTRY = ['admission/admit', 'lookup', 'recount/recount', 'reconcile']
  .map((name) => `export * from './${name}.ts';`)
  .join('');

const ROOT = packageFile('functions/quota');
const LANGUAGE = ['Promise', 'all', 'map', 'each', 'await', 'false', 'true', 'undefined'];
const wordsOf = (code: string) => new Set(code.match(/\b[A-Za-z_]\w*/g));

/** A mutant that uses a name which has since changed would throw, and the model would take that for a broken rule. */
function applyEdit(source: string, [file, text, replacement]: string[]): string {
  const found = source.split(text).length - 1;
  if (found !== 1) throw new Error(`a mutant's target is in ${file} ${found} times, not once: ${text}`);
  const unknown = wordsOf(replacement).difference(wordsOf(source)).difference(new Set(LANGUAGE));
  if (unknown.size > 0) throw new Error(`a mutant uses names that ${file} does not have: ${[...unknown]}`);
  return source.replace(text, () => replacement);
}

/** The quota function's code, with `edits` made to it. It throws if one of them misses its target. */
export async function loadQuotaCode(edits = []) {
  const unapplied = new Set(edits);
  const mutate = ({ path }) => {
    const own = edits.filter(([file]) => join(ROOT, file) === path);
    for (const edit of own) unapplied.delete(edit);
    return { contents: own.reduce(applyEdit, readFileSync(path, 'utf8')), loader: 'ts' };
  };
  const { outputFiles } = await build({
    stdin: { contents: ENTRY, resolveDir: ROOT },
    bundle: true,
    write: false,
    platform: 'node',
    packages: 'external',
    logLevel: 'silent',
    plugins: [{ name: 'mutate', setup: (plugin) => plugin.onLoad({ filter: /functions.quota.+\.ts$/ }, mutate) }],
  });
  if (unapplied.size > 0) throw new Error(`the model does not run ${[...unapplied].map(([file]) => file)}`);
  const module = { exports: {} };
  new Function('module', 'require', outputFiles[0].text)(module, createRequire(import.meta.url));
  return module.exports;
}
