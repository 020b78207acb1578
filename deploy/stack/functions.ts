import { CONTROLLERS } from '../../functions/index.ts';
import { type Location, volumeLocations } from '../../lib/backends/ebs/location.ts';
import { type ClusterSettings, type Config, isEnabled } from '../../lib/config/schema.ts';
import type { IamNeeds } from '../../lib/runtime/permissions.ts';
import { admissionFunction } from '../../lib/runtime/webhook.ts';

/** One Lambda function of the stack, with what it does beyond writing its log. */
export interface StackFunction {
  name: string;
  /** The controller whose queue feeds it. */
  consumes?: string;
  /** The controllers to whose queues it sends. */
  sendsTo: readonly string[];
  iam: IamNeeds;
  /** Whether it has any work in a cluster with these settings. */
  serves(settings: ClusterSettings): boolean;
}

const OF_CONTROLLERS: readonly StackFunction[] = [
  ...CONTROLLERS.map(({ name, iam }) => ({
    name,
    consumes: name,
    sendsTo: iam.enqueues ? [name] : [],
    iam,
    serves: (settings: ClusterSettings) => isEnabled(settings, name),
  })),
  ...CONTROLLERS.flatMap(({ webhook }) => {
    // The bridge answers a webhook without permissions itself.
    if (!webhook?.permissions) return [];
    const { iam } = webhook.permissions;
    return {
      name: admissionFunction(webhook),
      sendsTo: iam.enqueues ? [webhook.name] : [],
      iam,
      serves: webhook.enabled,
    };
  }),
];

export const namesOf = (functions: readonly StackFunction[]): string[] => functions.map(({ name }) => name);

/** The controllers whose queues these functions read. */
export const controllersOf = (functions: readonly StackFunction[]): string[] =>
  functions.flatMap(({ consumes }) => consumes ?? []);

const withSweep = (functions: readonly StackFunction[]): StackFunction[] => [
  ...functions,
  { name: 'sweep', sendsTo: controllersOf(functions), iam: { ledger: ['Query'] }, serves: () => true },
];

/** All that `serverless.yml` defines. */
export const ALL_FUNCTIONS: readonly StackFunction[] = withSweep(OF_CONTROLLERS);

/** The functions that the stack has for these settings: those that serve at least one cluster. */
export const stackFunctions = ({ clusters }: Config): StackFunction[] =>
  withSweep(OF_CONTROLLERS.filter(({ serves }) => clusters.values().some(serves)));

/** The functions that log in to a cluster with these settings. */
export const clusterClients = (settings: ClusterSettings): StackFunction[] =>
  ALL_FUNCTIONS.filter(({ serves }) => serves(settings));

/** Where the functions have rights to a cluster's volumes. Empty unless a controller that calls EC2 is on there. */
export const ebsLocations = (settings: ClusterSettings): Location[] =>
  clusterClients(settings).some(({ iam }) => iam.ebs) ? volumeLocations(settings) : [];

/** The settings without the clusters in which a function has no work, and so needs no rights. */
export const servedBy = ({ serves }: StackFunction, { clusters }: Config): Config => ({
  clusters: new Map(clusters.entries().filter(([, settings]) => serves(settings))),
});

/** The functions' names in a stack that has every controller on. */
export const FUNCTIONS: readonly string[] = namesOf(ALL_FUNCTIONS);

export const QUOTA_ADMISSION = 'quota-admission';
