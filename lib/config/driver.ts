import * as z from 'zod';
import { MINUTE, SECOND } from '../clock.ts';
import { duration } from './duration.ts';

export const EBS_DRIVER = 'ebs.csi.aws.com';
/** An earlier name for native EBS, which stored objects and ledger items may still have. */
export const RETIRED_EBS = 'ebs.stowage.dev';
export const RETIRED_SETTINGS_STEP = `Move its settings to ${EBS_DRIVER} with native: true, and with sidecars: {} if the driver's csi-provisioner runs, as CHANGELOG.md describes`;
/** The driver that `stowage dev` runs, whose volumes are folders. */
export const DIRECTORY_DRIVER = 'dir.stowage.dev';

export const currentDriverName = (name: string): string => (name === RETIRED_EBS ? EBS_DRIVER : name);
/** A driver's name in a ledger item. */
export const storedDriverName = z.string().overwrite(currentDriverName);

export const driverName = z
  .string()
  .regex(/^[a-zA-Z0-9]([-.\w]{0,61}[a-zA-Z0-9])?$/, 'expected a driver name such as ebs.csi.aws.com');

export const driverEndpoint = z
  .string()
  .refine(
    (text) => /^unix:\/\/\/?[^/]/.test(text) || (/^[^\s/]+:[1-9]\d*$/.test(text) && URL.canParse(`csi://${text}`)),
    'expected unix:///path/to/socket or host:port',
  );

/** Where the client's side of the gateway's mutual TLS is kept: `ca.crt`, `tls.crt` and `tls.key`. */
const driverTls = z.union([
  z.strictObject({ secret: z.string().min(1), serverName: z.string().optional() }),
  z.strictObject({ directory: z.string().min(1), serverName: z.string().optional() }),
]);

const FAIL_BACK = 'expected never, or a duration from 2m to 24h such as 5m';

/** The driver's csi-provisioner and csi-resizer stay installed, and lead unless the driver is adopted. */
const sidecars = z.strictObject({
  /** Where their Leases are. */
  namespace: z
    .string()
    .regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, 'expected the name of a namespace')
    .default('kube-system'),
  // The Leases are renewed once a minute, and a call can last nearly another.
  failBackAfter: z
    .union([z.literal('never'), duration('5m', '24h')], FAIL_BACK)
    .refine((after) => after === 'never' || after >= 2 * MINUTE, FAIL_BACK)
    .prefault('5m'),
});

export const driverSettings = z.strictObject({
  endpoint: driverEndpoint.optional(),
  /** Stowage calls EC2 itself, in place of an endpoint. */
  native: z.boolean().default(false),
  sidecars: sidecars.optional(),
  tls: driverTls.optional(),
  // A call must end before its lease, which lasts at most 60 s.
  timeout: duration('10s', '50s'),
  backoff: z
    .strictObject({ start: duration('1s'), max: duration('5m') })
    .refine(({ start, max }) => start <= max, 'start must not exceed max')
    .prefault({}),
  infeasibleRetry: duration('5m'),
  save: z
    .strictObject({
      policy: z.enum(['retry', 'bounded']).default('retry'),
      tries: z.int().min(1).default(5),
      interval: duration('10s'),
    })
    .prefault({}),
  volumeNamePrefix: z
    .string()
    .regex(/^[a-z0-9][-a-z0-9]{0,62}$/, 'expected lower-case letters, digits and dashes')
    .default('pvc'),
  volumeNameUuidLength: z.int().min(8).max(32).optional(),
  defaultFsType: z.string().default(''),
  extraCreateMetadata: z.boolean().default(false),
  strictTopology: z.boolean().default(false),
  immediateTopology: z.boolean().default(true),
  controllerPublishReadonly: z.boolean().default(false),
  preventVolumeModeConversion: z.boolean().default(true),
  extraModifyMetadata: z.boolean().default(false),
  handleVolumeInUseError: z.boolean().default(true),
  rollback: z.enum(['reapply', 'cancel']).default('reapply'),
  region: z
    .string()
    .regex(/^[a-z]+(-[a-z]+)+-\d+$/, 'expected a region such as eu-west-1')
    .optional(),
  clusterId: z
    .string()
    .regex(/^([a-zA-Z0-9][-.\w]{0,99})?$/, 'expected letters, digits, dots, dashes and underscores')
    .optional(),
  extraTags: z.record(z.string(), z.string('expected text: put numbers in quotes')).optional(),
});

export type DriverSettings = z.output<typeof driverSettings>;

/** What the EBS CSI driver's own deployment sets. EBS expands volumes that are in use. */
const EBS_DEFAULTS = {
  defaultFsType: 'ext4',
  extraCreateMetadata: true,
  extraModifyMetadata: true,
  handleVolumeInUseError: false,
};

function withEbsDefaults(drivers: unknown): unknown {
  const sections = z.record(z.string(), z.looseObject({}).nullable()).safeParse(drivers).data;
  if (!sections) return drivers;
  const completed = Object.entries(sections).map(([name, section]) => [
    name,
    section?.native === true ? { ...EBS_DEFAULTS, ...section } : section,
  ]);
  return Object.fromEntries(completed);
}

/**
 * A probe or a capabilities call is a function's first call to the driver, so it includes setting up the connection,
 * which a short `timeout` may not cover. It changes no volume, so it may safely outlast the lease.
 */
export const MIN_PROBE_TIMEOUT = 10 * SECOND;
export const probeTimeout = ({ timeout }: DriverSettings): number => Math.max(timeout, MIN_PROBE_TIMEOUT);

function misplaced(name: string, settings: DriverSettings): [setting: string, message: string][] {
  const { native, endpoint } = settings;
  if (native && name !== EBS_DRIVER) return [['native', `is only for ${EBS_DRIVER}`]];
  if (!native && !endpoint) {
    return [['endpoint', `is required for a CSI driver${name === EBS_DRIVER ? ', unless it has native: true' : ''}`]];
  }
  const foreign = native ? (['endpoint', 'tls'] as const) : (['region', 'clusterId', 'extraTags'] as const);
  const message = native ? 'is only for a CSI driver' : 'is only for a driver with native: true';
  return foreign.filter((setting) => settings[setting] !== undefined).map((setting) => [setting, message]);
}

export const driversSettings = z
  .preprocess(withEbsDefaults, z.record(driverName, driverSettings.prefault({})))
  .superRefine((drivers, context) => {
    for (const [name, settings] of Object.entries(drivers)) {
      if (name === RETIRED_EBS) {
        context.addIssue({ code: 'custom', path: [name], message: `is retired. ${RETIRED_SETTINGS_STEP}` });
        continue;
      }
      for (const [setting, message] of misplaced(name, settings)) {
        context.addIssue({ code: 'custom', path: [name, setting], message });
      }
    }
  })
  .transform((drivers): ReadonlyMap<string, DriverSettings> => new Map(Object.entries(drivers)));
