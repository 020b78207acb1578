import { type Amounts, amountOf, excess, NOTHING, smaller, sum } from './amounts.ts';

/** One quota's figures in one round of admission. */
export interface Standing {
  /** The same for all members of a pool, which draw on one total. */
  counter: string;
  limits: Amounts;
  /** What grants are checked against. It may be above the true usage. */
  total: Amounts;
  /** The true usage of each place, where this worker's own recount is the latest. */
  held?: ReadonlyMap<string, Amounts>;
}

/** What one request needs of one quota. */
export interface Need<S extends Standing = Standing> {
  standing: S;
  /** The object's whole usage. */
  usage: Amounts;
  /** By how much it raises the limited names. */
  charge: Amounts;
}

export interface Candidate<S extends Standing = Standing> {
  place: string;
  dryRun: boolean;
  needs: Need<S>[];
}

export interface Share<C> {
  candidates: C[];
  charge: Amounts;
  /** Some of the charge was waived, because `held` has it already. */
  discounted: boolean;
}

export interface Misfit<S> {
  standing: S;
  /** What the request would add. */
  charge: Amounts;
  /** What the requests ahead of it take from the same counter. */
  ahead: Amounts;
}

export interface Picked<S, C> {
  fitting: C[];
  /** Each with the first quota that has no room for it. */
  misfits: Map<C, Misfit<S>>;
  shares: Map<S, Share<C>>;
}

export function exceededNames(limits: Amounts, used: Amounts, charge: Amounts): string[] {
  return [...charge.keys()].filter((name) => amountOf(used, name) + amountOf(charge, name) > amountOf(limits, name));
}

function discount({ standing, usage, charge }: Need, place: string): Amounts {
  const rise = excess(usage, standing.held?.get(place));
  return new Map([...charge].map(([name, amount]) => [name, smaller(amount, amountOf(rise, name))]));
}

/** Takes, in order of arrival, the requests that fit all their quotas. Those for one object are charged once. */
export function pick<S extends Standing, C extends Candidate<S>>(candidates: readonly C[]): Picked<S, C> {
  const picked: Picked<S, C> = { fitting: [], misfits: new Map(), shares: new Map() };
  const paid = new Map<S, Map<string, Amounts>>();
  let taken = new Map<string, Amounts>();

  const price = (need: Need<S>, place: string, ahead: Amounts) => {
    const { standing } = need;
    const fits = (charge: Amounts): boolean =>
      exceededNames(standing.limits, sum([standing.total, ahead]), charge).length === 0;
    const full = excess(need.charge, paid.get(standing)?.get(place));
    if (fits(full)) return { standing, charge: full, ahead, fits: true, discounted: false };
    const charge = excess(discount(need, place), paid.get(standing)?.get(place));
    return { standing, charge, ahead, fits: fits(charge), discounted: true };
  };

  for (const candidate of candidates) {
    const after = new Map(taken);
    const prices = candidate.needs.map((need) => {
      const each = price(need, candidate.place, after.get(need.standing.counter) ?? NOTHING);
      after.set(need.standing.counter, sum([each.ahead, each.charge]));
      return each;
    });
    const misfit = prices.find(({ fits }) => !fits);
    if (misfit) picked.misfits.set(candidate, misfit);
    else picked.fitting.push(candidate);
    if (misfit || candidate.dryRun) continue;

    taken = after;
    for (const { standing, charge, discounted } of prices) {
      const places = paid.get(standing) ?? new Map<string, Amounts>();
      paid.set(standing, places.set(candidate.place, sum([places.get(candidate.place), charge])));
      const share = picked.shares.get(standing);
      picked.shares.set(standing, {
        candidates: [...(share?.candidates ?? []), candidate],
        charge: sum([share?.charge, charge]),
        discounted: discounted || Boolean(share?.discounted),
      });
    }
  }
  return picked;
}
