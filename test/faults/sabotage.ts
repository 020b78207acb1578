import { SECOND } from '../../lib/clock.ts';
import { parsePath } from './sim/api-server.ts';

const withTable = (ports, methods) => ({ ...ports, table: { ...ports.table, ...methods } });
const isEntry = ({ pk }) => pk.endsWith('#work');

/** Answers lists of `plural` as a cache would: without what was made in the last two seconds. */
const cachedList = (plural: string) => (ports, world) => ({
  ...ports,
  async connect() {
    const transport = await ports.connect();
    return async (request) => {
      const response = await transport(request);
      const list = parsePath(request.path).plural === plural && JSON.parse(response.body);
      if (!list.items) return response;
      const old = ({ metadata }) => Date.parse(metadata.creationTimestamp) < world.scheduler.now - 2 * SECOND;
      return { ...response, body: JSON.stringify({ ...list, items: list.items.filter(old) }) };
    };
  },
});

/** Each takes one safeguard away, in the ports, and names the complaint that the campaign must then make. */
export const SABOTAGE = {
  'live-pod-list': { concern: 'protection', caught: /^in use/, sabotage: cachedList('pods') },
};
