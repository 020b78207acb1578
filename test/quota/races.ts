import { SECOND } from '../../lib/clock.ts';
import { Model } from './model.ts';

/** Interleavings that random schedules seldom reach, as [time, move]. A claim "p" of size 1 exists, under a limit of 3. */
export const RACES = {
  'a record arrives just before its void marker': ({ create, recount }) => [
    [0, () => create('q', 1, { 'before put': 800 })],
    [300, () => recount({ 'before put': 2000 })],
  ],
  'a slow recount commits while a newer one has not': ({ create, recount }) => [
    [0, () => recount({ 'after list': 5000 })],
    [500, () => create('q', 1)],
    [3500, () => recount({ 'before commit': 5000 })],
  ],
  'a claim grows twice after it was listed': ({ grow, recount }) => [
    [0, () => recount({ 'after list': 2500 })],
    [500, () => grow('p')],
    [1500, () => grow('p')],
  ],
  'a claim is deleted while a create of its name leans on it': ({ create, remove, recount }) => [
    [0, () => create('q', 2)],
    [1000, () => create('p', 1, { 'before grant': 2000 })],
    [2200, remove],
    [2300, () => recount({ 'before commit': 2000 })],
  ],
};

export async function runRace(code, race: string): Promise<string | undefined> {
  const model = new Model(code, 1);
  const { world } = model;
  model.namespace('east', 'a');
  model.limit('east', 'a', { 'requests.storage': 3 });
  const moves = {
    create: (name, size, stalls) => model.submit('east', [model.draft('east', 'a', name, size)], stalls),
    grow: (name) => model.submit('east', [model.draft('east', 'a', name, 1, { grow: true })]),
    remove: () => model.remove('east', world.list('east', 'persistentvolumeclaims')[0]),
    recount: (stalls) => model.recount(model.quotas[0], stalls),
  };
  await model.run(2 * SECOND, () => moves.create('p', 1));
  await model.run(2 * SECOND, () => moves.recount());
  await model.run(20 * SECOND, () => RACES[race](moves).map(([time, move]) => world.scheduler.after(time, move)));
  return model.violation && `${race}: ${model.violation}`;
}
