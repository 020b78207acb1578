import {
  CopyVolumesCommand,
  CreateTagsCommand,
  CreateVolumeCommand,
  DeleteTagsCommand,
  DeleteVolumeCommand,
  DescribeAvailabilityZonesCommand,
  DescribeSnapshotsCommand,
  DescribeVolumesCommand,
  DescribeVolumesModificationsCommand,
  EC2Client,
  type EC2ClientConfig,
  type Filter,
  ModifyVolumeCommand,
  type Snapshot,
  type Tag,
  type Volume,
  type VolumeModification,
} from '@aws-sdk/client-ec2';
import { awsAgents } from '../../aws/clients.ts';
import { type Clock, SECOND } from '../../clock.ts';
import { backoffDelay } from '../../runtime/backoff.ts';
import { BackendError } from '../backend.ts';
import { Batcher } from './batcher.ts';
import { Ec2Error, isThrottled, unlessMissing } from './errors.ts';
import { type Bucket, bucketOf, type Pacer } from './pacer.ts';
import { TAG, tagsOf } from './tags.ts';

const COMMANDS = {
  CopyVolumes: CopyVolumesCommand,
  CreateTags: CreateTagsCommand,
  CreateVolume: CreateVolumeCommand,
  DeleteTags: DeleteTagsCommand,
  DeleteVolume: DeleteVolumeCommand,
  DescribeAvailabilityZones: DescribeAvailabilityZonesCommand,
  DescribeSnapshots: DescribeSnapshotsCommand,
  DescribeVolumes: DescribeVolumesCommand,
  DescribeVolumesModifications: DescribeVolumesModificationsCommand,
  ModifyVolume: ModifyVolumeCommand,
};

type Action = keyof typeof COMMANDS;
type Input<A extends Action> = InstanceType<(typeof COMMANDS)[A]>['input'];
type Output<A extends Action> = Awaited<
  ReturnType<ReturnType<InstanceType<(typeof COMMANDS)[A]>['resolveMiddleware']>>
>['output'];

const PAGE_SIZE = 500;
const LONGEST_PAUSE = 2 * SECOND;

export const ZONES_ONLY = { Filters: [{ Name: 'zone-type', Values: ['availability-zone'] }] };

export const startOf = (modification: VolumeModification | undefined): number => Number(modification?.StartTime ?? 0);
const stays = ({ State }: Volume): boolean => State !== 'deleting' && State !== 'deleted';

/** The requests that Stowage makes of EC2. Each ends by its deadline, and a failed one throws a `BackendError`. */
export class Ec2 {
  readonly #client: EC2Client;
  readonly #clock: Clock;
  readonly #pacer: Pacer | undefined;
  readonly #byName: Batcher<Volume[]>;
  readonly #byId: Batcher<Volume[]>;

  constructor(config: EC2ClientConfig, clock: Clock, pacer?: Pacer) {
    // A repeat that the ledger does not know of could turn an uncertain call into a final error.
    this.#client = new EC2Client({ maxAttempts: 1, requestHandler: awsAgents(), ...config });
    this.#clock = clock;
    this.#pacer = pacer;
    const awaitTurn = (deadline: number): Promise<void> => this.#awaitTurn('Describe', deadline);
    this.#byName = new Batcher(awaitTurn, (Values, deadline) =>
      this.#pages([{ Name: `tag:${TAG.volumeName}`, Values }], deadline),
    );
    this.#byId = new Batcher(awaitTurn, (ids, deadline) => this.#withIds(ids, deadline));
  }

  region(): Promise<string> {
    return this.#client.config.region();
  }

  /**
   * Reserves a slot under the rate limit for one request, and returns a function that waits for it. Throws if the wait
   * would be too long.
   */
  async reserve(bucket: Bucket, deadline: number): Promise<() => Promise<void>> {
    const turn = (await this.#pacer?.reserve(bucket, deadline)) ?? 0;
    return async () => {
      if (turn > this.#clock.now()) await this.#clock.sleep(turn - this.#clock.now());
    };
  }

  /** The caller has reserved its turn. */
  createVolume(input: Input<'CreateVolume'>, deadline: number): Promise<Volume> {
    return this.#request('CreateVolume', input, deadline);
  }

  /** The caller has reserved its turn. */
  async copyVolume(input: Input<'CopyVolumes'>, deadline: number): Promise<Volume> {
    const { Volumes } = await this.#request('CopyVolumes', input, deadline);
    return Volumes?.[0] ?? {};
  }

  /** Returns whether EC2 had the volume. */
  async deleteVolume(VolumeId: string | undefined, deadline: number): Promise<boolean> {
    await this.#awaitTurn('DeleteVolume', deadline);
    return Boolean(await this.#request('DeleteVolume', { VolumeId }, deadline).catch(unlessMissing));
  }

  async modifyVolume(input: Input<'ModifyVolume'>, deadline: number): Promise<VolumeModification> {
    await this.#awaitTurn('ModifyVolume', deadline);
    return (await this.#request('ModifyVolume', input, deadline)).VolumeModification ?? {};
  }

  async retag(id: string, set: Tag[], remove: Tag[], deadline: number): Promise<void> {
    // DeleteTags with no tags would remove them all.
    if (remove.length > 0) await this.#request('DeleteTags', { Resources: [id], Tags: remove }, deadline);
    if (set.length > 0) await this.#request('CreateTags', { Resources: [id], Tags: set }, deadline);
  }

  async volume(id: string, deadline: number): Promise<Volume> {
    const volume = (await this.#byId.ask(id, deadline)).find(({ VolumeId }) => VolumeId === id);
    if (!volume) throw new BackendError('NotFound', `volume ${id} does not exist`);
    return volume;
  }

  /** The volumes that were provisioned under `name`, without those that are being deleted. */
  async volumesNamed(name: string, deadline: number): Promise<Volume[]> {
    const found = await this.#byName.ask(name, deadline);
    return found.filter((volume) => stays(volume) && tagsOf(volume).get(TAG.volumeName) === name);
  }

  /** Without those that are being deleted. */
  async volumes(Filters: Filter[], deadline: number): Promise<Volume[]> {
    return (await this.#pages(Filters, deadline)).filter(stays);
  }

  /** The ids go in a filter, since one that is gone would fail a request that lists them. Without a page size, EC2 gives them all. */
  async snapshots(ids: string[], deadline: number): Promise<Snapshot[]> {
    const input = { Filters: [{ Name: 'snapshot-id', Values: ids }] };
    return (await this.#request('DescribeSnapshots', input, deadline)).Snapshots ?? [];
  }

  async latestModification(id: string, deadline: number): Promise<VolumeModification | undefined> {
    await this.#awaitTurn('Describe', deadline);
    const asking = this.#request('DescribeVolumesModifications', { VolumeIds: [id] }, deadline);
    const reply = await asking.catch(unlessMissing);
    return reply?.VolumesModifications?.toSorted((a, b) => startOf(a) - startOf(b)).at(-1);
  }

  async zones(deadline: number): Promise<string[]> {
    await this.#awaitTurn('Describe', deadline);
    const reply = await this.#request('DescribeAvailabilityZones', ZONES_ONLY, deadline);
    return (reply.AvailabilityZones ?? []).flatMap(({ ZoneName }) => ZoneName ?? []).sort();
  }

  /**
   * Polls until `look` has an answer, for work that EC2 has under way. A failed poll says nothing about that work, so
   * the only error is DeadlineExceeded. It does not count towards the circuit breaker.
   */
  async poll<T>(
    waitingFor: string,
    deadline: number,
    look: () => Promise<T | undefined>,
    firstPause = SECOND / 2,
  ): Promise<T> {
    let problem = '';
    for (let looks = 1; ; looks++) {
      const pause = backoffDelay({ start: firstPause, max: LONGEST_PAUSE }, looks, 0);
      if (this.#clock.now() + pause >= deadline)
        throw new BackendError('DeadlineExceeded', `${waitingFor}${problem}`, { silentFor: 0 });
      await this.#clock.sleep(pause);
      const answer = await look().catch((error: unknown) => {
        if (!(error instanceof BackendError)) throw error;
        problem = ` (${error.details})`;
      });
      if (answer) return answer;
    }
  }

  /** One request, at once. Every other method goes through this one. */
  async send<A extends Action>(action: A, input: Input<A>, deadline: number): Promise<Output<A>> {
    const sentAt = this.#clock.now();
    const remaining = Math.ceil(deadline - sentAt);
    const late = new BackendError('DeadlineExceeded', `${action}: EC2 did not answer in time`, {
      silentFor: remaining,
    });
    if (remaining <= 0) throw late;
    const abortSignal = AbortSignal.timeout(remaining);
    const Command = COMMANDS[action] as unknown as new (input: Input<A>) => DescribeVolumesCommand;
    return this.#client.send(new Command(input), { abortSignal }).catch((error: unknown) => {
      throw abortSignal.aborted ? late : new Ec2Error(action, error, this.#clock.now() - sentAt);
    });
  }

  #request<A extends Action>(action: A, input: Input<A>, deadline: number): Promise<Output<A>> {
    return this.send(action, input, deadline).catch(async (error: unknown) => {
      const bucket = bucketOf(action);
      if (bucket && isThrottled(error)) await this.#pacer?.throttled(bucket);
      throw error;
    });
  }

  async #awaitTurn(bucket: Bucket, deadline: number): Promise<void> {
    await (await this.reserve(bucket, deadline))();
  }

  /** Several ids go in a filter, since one that is missing or malformed would fail a request that lists them. */
  async #withIds(ids: string[], deadline: number): Promise<Volume[]> {
    if (ids.length > 1) return this.#pages([{ Name: 'volume-id', Values: ids }], deadline);
    return (await this.#request('DescribeVolumes', { VolumeIds: ids }, deadline)).Volumes ?? [];
  }

  /** A page may be empty and still have a successor. */
  async #pages(Filters: Filter[], deadline: number): Promise<Volume[]> {
    const found: Volume[] = [];
    let NextToken: string | undefined;
    do {
      const input = { Filters, MaxResults: PAGE_SIZE, NextToken };
      const page = await this.#request('DescribeVolumes', input, deadline);
      found.push(...(page.Volumes ?? []));
      NextToken = page.NextToken;
    } while (NextToken);
    return found;
  }
}
