import type {
  Call,
  Capabilities,
  CreateCall,
  CreateRequest,
  Expansion,
  Parameters,
  Volume,
  VolumeBackend,
  VolumeCapability,
} from '../backend.ts';
import type { Inspector } from '../inspector.ts';
import { checkParameters } from './check-parameters.ts';
import { createVolume } from './create.ts';
import type { Ec2 } from './ec2.ts';
import { confirmAbsence, inspectorOf } from './inspector.ts';
import { GIB, wholeGib } from './limits.ts';
import { modifyVolume } from './modify.ts';
import { explainingDenial } from './out-of-reach.ts';
import type { Owner } from './owner.ts';
import { attributesOf, CaseInsensitiveParameters } from './parameters.ts';
import { probe } from './probe.ts';

const CAPABILITIES: Capabilities = {
  create: true,
  attach: true,
  clone: true,
  restore: true,
  modify: true,
  expand: true,
  expansion: 'online',
  topology: true,
  singleNodeMultiWriter: false,
};

/** EBS volumes, made by calling EC2 directly. The EBS CSI driver attaches and mounts them. */
export class EbsBackend implements VolumeBackend {
  readonly checkParameters = checkParameters;
  readonly #ec2: Ec2;
  readonly #owner: Owner;

  constructor(ec2: Ec2, owner: Owner) {
    this.#ec2 = ec2;
    this.#owner = owner;
  }

  /**
   * Makes no request. If EC2 cannot be reached, a create fails in its first step, a search, and so has certainly made
   * nothing.
   */
  async capabilities(): Promise<Capabilities> {
    return CAPABILITIES;
  }

  probe(calls: 'provision' | 'modify', deadline: number): Promise<void> {
    return probe(this.#ec2, this.#owner, calls, deadline);
  }

  async inspector(): Promise<Inspector> {
    return inspectorOf(this.#ec2, this.#owner);
  }

  create(request: CreateRequest, call: CreateCall): Promise<Volume> {
    const explained = explainingDenial(this.#ec2, this.#owner, request.source, call.deadline);
    return createVolume(this.#ec2, request, this.#owner, call).catch(explained);
  }

  async delete(handle: string, call: Call): Promise<void> {
    const { deadline } = call;
    const explained = explainingDenial(this.#ec2, this.#owner, { volume: handle }, deadline);
    if (!(await this.#ec2.deleteVolume(handle, deadline).catch(explained)))
      await confirmAbsence(this.#ec2, handle, call);
  }

  async isMissing(handle: string, call: Call): Promise<boolean> {
    if ((await this.#ec2.volumes([{ Name: 'volume-id', Values: [handle] }], call.deadline)).length > 0) return false;
    await confirmAbsence(this.#ec2, handle, call);
    return true;
  }

  async modify(handle: string, parameters: Parameters, call: Call): Promise<void> {
    await this.#modify(handle, parameters, 0n, call);
  }

  expand(handle: string, bytes: bigint, capability: VolumeCapability, call: Call): Promise<Expansion> {
    return this.modifyAndExpand(handle, {}, bytes, capability, call);
  }

  async modifyAndExpand(
    handle: string,
    parameters: Parameters,
    bytes: bigint,
    capability: VolumeCapability,
    call: Call,
  ): Promise<Expansion> {
    const size = await this.#modify(handle, parameters, bytes, call);
    return { bytes: BigInt(size) * GIB, nodeExpansionRequired: Boolean(capability.mount) };
  }

  #modify(id: string, parameters: Parameters, bytes: bigint, { deadline }: Call): Promise<number> {
    const attributes = attributesOf(new CaseInsensitiveParameters(parameters));
    const explained = explainingDenial(this.#ec2, this.#owner, { volume: id }, deadline);
    return modifyVolume({ ec2: this.#ec2, id, deadline }, attributes, wholeGib(bytes)).catch(explained);
  }
}
