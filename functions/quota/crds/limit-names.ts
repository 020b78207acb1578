const DNS_NAME = '[a-z0-9][-a-z0-9.]*';
const STORAGE_CLASS = `${DNS_NAME}[.]storageclass[.]`;

/** The namespaced kinds without an API group that a quota can count. No extension can add one. */
const CORE_KINDS = 'configmaps|persistentvolumeclaims|pods|replicationcontrollers|resourcequotas|secrets|services';
const CORE_KINDS_BY_COUNT_ONLY = 'endpoints|limitranges|podtemplates|serviceaccounts';

// These patterns are read by JavaScript and by the API server's RE2, inside a CEL string. So they have no backslash.
const whole = (...forms: string[]): string => `^(${forms.join('|')})$`;

const FIXED_FORMS = whole(
  CORE_KINDS,
  `count/(${CORE_KINDS}|${CORE_KINDS_BY_COUNT_ONLY})`,
  'services[.](loadbalancers|nodeports)',
  '((requests|limits)[.])?(cpu|memory|ephemeral-storage)',
  '(requests[.])?hugepages-[^/]+',
  'requests[.]storage',
  `${STORAGE_CLASS}storage[.]k8s[.]io/(requests[.]storage|persistentvolumeclaims)`,
  `(${STORAGE_CLASS})?trash[.]stowage[.]dev/storage`,
  'parameters[.]stowage[.]dev/.+',
  `${DNS_NAME}[.]deviceclass[.]resource[.]k8s[.]io/devices`,
);

/** Any group may have kinds to count, and any vendor an extended resource. */
const OPEN_FORMS = whole('count/[a-z0-9][-a-z0-9]*([.][a-z0-9][-a-z0-9]*)+', 'requests[.].+/.+');

/** These match an open form, but are a garbled fixed form, or name a kind that no quota counts. */
const NEAR_MISSES = [
  '^requests[.].*(kubernetes[.]io/|stowage[.]dev/|[.](storageclass|deviceclass)[.].*/)',
  '^count/(events[.]events|[a-z]+reviews[.]authentication|[a-z]+reviews[.]authorization)[.]k8s[.]io$',
].join('|');

const [fixed, open, nearMiss] = [new RegExp(FIXED_FORMS), new RegExp(OPEN_FORMS), new RegExp(NEAR_MISSES)];

/**
 * Whether a name in a SharedQuota's `hard` can limit anything. A ResourceQuota takes any name with a slash, and limits
 * nothing by one that it does not know.
 */
export const isLimitName = (name: string): boolean => fixed.test(name) || (open.test(name) && !nearMiss.test(name));

/** `isLimitName` in CEL, for the string in `variable`. */
export const isLimitNameInCel = (variable: string): string =>
  `(${variable}.matches('${FIXED_FORMS}') || (${variable}.matches('${OPEN_FORMS}') && !${variable}.matches('${NEAR_MISSES}')))`;
