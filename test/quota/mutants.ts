import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename } from 'node:path';
import { build } from 'esbuild';
import { packageFile } from '../../lib/package-file.ts';

/** Each takes one of the protocol's rules out of the source, as [file, text, replacement]. */
export const MUTANTS = {
  'a grant is conditional on the limit': [['counter.ts', 'value: room', 'value: 10n ** 30n']],
  "a grant is checked against the pool's total": [
    ['counter.ts', "const path = field('total', name);", "const path = field('used', this.#keys.member, name);"],
  ],
  'a changed quota is recounted first': [['lookup.ts', 'quota.scopes, covered, versions, since]', 'quota.scopes]']],
  'requests for one object are charged at their largest': [
    [
      'check-requests.ts',
      'const full = subtractNonNegative(',
      'const full = paid.get(quotaState)?.has(objectKey) ? EMPTY : subtractNonNegative(',
    ],
  ],
  'every quota must grant': [
    ['reserver.ts', 'grants.flat().length < shares.size', 'grants.flat().length === 0 && shares.size'],
  ],
  'every quota must have its record': [['reserver.ts', '.every(Boolean)', '.every(() => true)']],
  'a record never replaces a void marker': [
    ['reservations.ts', "{ path: 'writer', is: '=', value: writer }", "{ path: 'pk', is: 'present' }"],
  ],
  'a discounted grant ends the epoch': [['counter.ts', 'if (discountedAt) {', 'if (false) {']],
  'a recount commits only in its epoch': [
    ['counter.ts', "[this.#is('epoch', current)]", '[]'],
    ['recount.ts', 'read?.epoch !== began.epoch', '!read'],
  ],
  'the clock is read before the list': [['recount.ts', 'at: countedAt', 'at: clock.now()']],
  'gaps are voided': [['recount.ts', 'records.void(number, clock.now())', 'undefined']],
  'a record that beats its void marker is counted': [
    ['reservations.ts', 'await this.#table.get(this.#key(number))', 'marker'],
  ],
  'void markers stay until their deadline': [['calculate-usage.ts', ' && voidUntil < beforeList.at', '']],
  'a recount adds a difference': [
    ['recount.ts', 'commit(began, read,', 'commit(began, { ...read, used: (await readMember(context, keys)).used },'],
  ],
  'reservations go only after the commit': [
    [
      'recount.ts',
      '  const epoch =',
      'await Promise.all(result.finished.map((each) => records.remove(each))); const epoch =',
    ],
  ],
  'a reservation outlasts the longest write': [['reservations.ts', 'LIFETIME = MINUTE', 'LIFETIME = 15 * SECOND']],
  'an update is not spent by its UID': [
    ['calculate-usage.ts', 'if (reservation.replaces === undefined) return', 'return'],
  ],
  'an update is spent only by a later list': [['calculate-usage.ts', 'number <= beforeList.seq &&', '']],
  'a deletion frees only its own UID': [['reservations.ts', 'reservation.uid === uid', 'true']],
  'a carried namespace keeps its reservations': [
    ['carry-over.ts', '[...changedIn, ...reserved]', 'changedIn'],
    ['calculate-usage.ts', 'if (carried.has(reservation.namespace)) return false;', ''],
  ],
  'a carried namespace keeps its usage': [
    ['calculate-usage.ts', '...carried.values().map((usage) => usage.observed)', ''],
  ],
  'a refusal rests on a new recount': [
    [
      'batch.ts',
      'const used = state.counted;',
      'const used = state.total; this.#recountedSinceArrival.add(quota.uid); this.#patientUntil = 0;',
    ],
  ],
};

const ENTRY = ['admission/admit', 'lookup', 'recount/recount', 'reconcile']
  .map((name) => `export * from './${name}.ts';`)
  .join('');

/** The quota function's code, with `edits` made to it. */
export async function loadQuotaCode(edits = []) {
  const unapplied = new Set(edits);
  const mutate = ({ path }) => {
    let contents = readFileSync(path, 'utf8');
    for (const edit of edits.filter(([file]) => file === basename(path))) {
      if (contents.includes(edit[1])) unapplied.delete(edit);
      contents = contents.replace(edit[1], edit[2]);
    }
    return { contents, loader: 'ts' };
  };
  const { outputFiles } = await build({
    stdin: { contents: ENTRY, resolveDir: packageFile('functions/quota') },
    bundle: true,
    write: false,
    platform: 'node',
    packages: 'external',
    logLevel: 'error',
    plugins: [{ name: 'mutate', setup: (plugin) => plugin.onLoad({ filter: /functions.quota.+\.ts$/ }, mutate) }],
  });
  if (unapplied.size > 0) throw new Error(`the source no longer has: ${[...unapplied].map(([, text]) => text)}`);
  const module = { exports: {} };
  new Function('module', 'require', outputFiles[0].text)(module, createRequire(import.meta.url));
  return module.exports;
}
