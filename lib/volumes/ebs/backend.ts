import type {
  Call,
  Capabilities,
  CreateRequest,
  Expansion,
  Parameters,
  Usage,
  Volume,
  VolumeBackend,
} from '../backend.ts';
import { createVolume } from './create.ts';
import type { Ec2 } from './ec2.ts';
import { GIB, wholeGib } from './limits.ts';
import type { Owner } from './order.ts';
import { attributesOf, Given } from './parameters.ts';
import { reshape } from './reshape.ts';

const CAPABILITIES: Capabilities = {
  create: true,
  attach: true,
  clone: false,
  restore: true,
  modify: true,
  expand: true,
  expansion: 'online',
  topology: true,
  singleNodeMultiWriter: false,
};

/** EBS volumes, made by calling EC2 directly. The EBS CSI driver attaches and mounts them. */
export class EbsBackend implements VolumeBackend {
  readonly #ec2: Ec2;
  readonly #owner: Owner;

  constructor(ec2: Ec2, owner: Owner) {
    this.#ec2 = ec2;
    this.#owner = owner;
  }

  /** It needs no probe: a create begins with a search, and is not in doubt if that fails. */
  async capabilities(): Promise<Capabilities> {
    return CAPABILITIES;
  }

  create(request: CreateRequest, { deadline }: Call): Promise<Volume> {
    return createVolume(this.#ec2, request, this.#owner, deadline);
  }

  delete(handle: string, { deadline }: Call): Promise<void> {
    return this.#ec2.deleteVolume(handle, deadline);
  }

  async modify(handle: string, parameters: Parameters, { deadline }: Call): Promise<void> {
    await reshape(this.#ec2, handle, attributesOf(new Given(parameters)), 0, deadline);
  }

  expand(handle: string, bytes: bigint, usage: Usage, call: Call): Promise<Expansion> {
    return this.modifyAndExpand(handle, {}, bytes, usage, call);
  }

  async modifyAndExpand(
    handle: string,
    parameters: Parameters,
    bytes: bigint,
    usage: Usage,
    call: Call,
  ): Promise<Expansion> {
    const size = await reshape(this.#ec2, handle, attributesOf(new Given(parameters)), wholeGib(bytes), call.deadline);
    return { bytes: BigInt(size) * GIB, nodeExpansionRequired: Boolean(usage.mount) };
  }
}
