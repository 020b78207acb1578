import { type CheckResult, fault, ok, warning, worstFirst } from '../../../lib/health/check.ts';
import type { Pod } from '../../../lib/kube/objects.ts';
import { type EbsPlugin, ebsPlugins } from './sidecar-pods.ts';

/** A release of the EBS CSI driver, 1.`minor`, that changed what it asks EC2 for. Stowage asks as the newest does. */
interface Change {
  minor: number;
  /** What an older one does. */
  before: string;
  /** It matters only under `--k8s-tag-cluster-id`. */
  withClusterId?: true;
}

/** Newest first. A change counts even if no StorageClass uses the feature yet, since one may be added at any time. */
const CHANGES: Change[] = [
  { minor: 58, before: 'leaves out the tag ebs.csi.aws.com/cluster-name', withClusterId: true },
  { minor: 52, before: 'leaves out the tags of iopsPerGB' },
  { minor: 50, before: 'gives gp3 at most 16,000 IOPS' },
  { minor: 49, before: "overwrites a class's Name tag", withClusterId: true },
  { minor: 47, before: 'gives io2 at most 64,000 IOPS without blockExpress' },
  { minor: 45, before: 'fills in no template in --extra-tags' },
];

/** The minor version in a tag such as `v1.58.0-eksbuild.1`. Undefined for other tags, such as a mirror's own. */
function minorIn(tag = ''): number | undefined {
  const [, minor] = /^v?1\.(\d+)\.\d+(?![\d.])/.exec(tag) ?? [];
  return minor === undefined ? undefined : Number(minor);
}

const tagOf = (image = ''): string | undefined => /:([^:/]+)$/.exec(image.replace(/@.*/, ''))?.[1];

function checkPlugin({ pod: { metadata }, image, flags }: EbsPlugin): CheckResult {
  const hasClusterId = Boolean(flags.get('k8s-tag-cluster-id'));
  const changes = CHANGES.filter(({ withClusterId }) => hasClusterId || !withClusterId);
  const needed = `1.${changes[0]?.minor} or later`;
  const tagged = minorIn(tagOf(image));
  // The label is the chart's, and stays as it is when the image is overridden.
  const minor = tagged ?? minorIn(metadata.labels?.['app.kubernetes.io/version']);
  const untagged = `The image ${image} names no version`;
  if (minor === undefined) return warning(untagged, `Make sure that the EBS CSI driver is ${needed}.`);

  const differences = changes.filter((change) => minor < change.minor).map(({ before }) => before);
  if (differences.length === 0) {
    return ok(tagged ? `1.${minor} asks EC2 for what Stowage does` : `${untagged}. Its pod's label says 1.${minor}`);
  }
  return fault(
    `The pod ${metadata.name} runs 1.${minor}${tagged ? '' : ' by its label'}, which ${differences.join('; ')}. ` +
      "Stowage's volumes would differ, and after a fail-back the driver could make a second one for a claim",
    `Upgrade the EBS CSI driver to ${needed}.`,
  );
}

/** Judges every replica, since any may lead after a fail-back. */
export function checkEbsVersion(pods: readonly Pod[], namespace: string): CheckResult {
  const [worst] = worstFirst(ebsPlugins(pods).map(checkPlugin));
  if (worst) return worst;
  return warning(
    `It could not be checked: no pod in ${namespace} is seen to run the EBS CSI driver`,
    `Make sure that it is 1.${CHANGES[0]?.minor} or later, and that its tags are those of the settings.`,
  );
}
