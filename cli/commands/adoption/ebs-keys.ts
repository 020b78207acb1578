import type { Parameters } from '../../../lib/backends/backend.ts';
import { asCsiClass } from '../../../lib/backends/migration.ts';
import { count } from '../../../lib/commands/format.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import { type CheckResult, fault, ok, warning } from '../../../lib/health/check.ts';
import { storageClasses } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import type { Target } from '../../target/target.ts';
import { askPvSave } from './ask.ts';

const CONCURRENT_TRIALS = 10;

/** The classes that ask for one kind of encryption. */
interface Encryption {
  parameters: Parameters;
  classes: string[];
}

/** A class that asks for none still gets the account's default key, if that encrypts by default. So it is tried too. */
function encryptionIn(parameters: Parameters = {}): Parameters {
  const given = new Map(Object.entries(parameters).map(([key, value]) => [key.toLowerCase(), value]));
  const kmsKeyId = given.get('kmskeyid');
  if (kmsKeyId) return { kmsKeyId };
  return given.get('encrypted') === 'true' ? { encrypted: 'true' } : {};
}

async function readEncryptions({ kube }: Target, driver: string): Promise<Encryption[]> {
  const own = (await kube.list(storageClasses)).map(asCsiClass).filter(({ provisioner }) => provisioner === driver);
  const groups = Map.groupBy(own, ({ parameters }) => JSON.stringify(encryptionIn(parameters)));
  return [...groups.values()].map((classes) => ({
    parameters: encryptionIn(classes[0]?.parameters),
    classes: classes.map(({ metadata }) => metadata.name),
  }));
}

function describe({ parameters: { kmsKeyId, encrypted }, classes }: Encryption): string {
  const byDefault = encrypted ? "the account's default key" : "no key, or the account's default";
  return `${listNames(classes)} (${kmsKeyId ?? byDefault})`;
}

/**
 * Has pv-save make and delete a volume for each key. Nothing less shows that it may use one: EC2 asks KMS only after it
 * has answered, and the role may use a key only through EC2.
 */
export async function checkKeys(target: Target, driver: string, confirmed: boolean): Promise<CheckResult> {
  const encryptions = await readEncryptions(target, driver);
  if (encryptions.length === 0) return ok('The driver has no StorageClass');
  const volumes = `${count(encryptions.length, 'trial volume')} of 1 GiB`;
  if (!confirmed) return { result: 'unknown', detail: `With --yes, pv-save first makes and deletes ${volumes}` };

  const trials = await mapConcurrently(encryptions, CONCURRENT_TRIALS, async (encryption) => {
    const { parameters } = encryption;
    const { problem, forbidden } = await askPvSave(target, driver, { about: 'trial', parameters });
    // The role has passed a dry run for an encrypted volume, so this is the account's rule, and binds the driver too.
    const isAccountsRule = forbidden && Object.keys(parameters).length === 0;
    return problem ? [{ text: `${describe(encryption)}: ${problem}`, isAccountsRule }] : [];
  });
  const failures = trials.flat();
  const detail = `The trial volume failed for ${listNames(failures.map(({ text }) => text))}`;
  if (failures.length === 0) return ok(`pv-save made and deleted ${volumes}`);
  if (failures.every(({ isAccountsRule }) => isAccountsRule))
    return warning(detail, 'The account seems to forbid plain volumes. Replace or delete these classes.');
  return fault(
    detail,
    "Put the key's ARN in the stack's kmsKeys, let pv-save's role use it in the key's policy, and deploy. Or delete these classes.",
  );
}
