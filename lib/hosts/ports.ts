import type { Table } from '../ledger/table.ts';
import type { Queues } from '../runtime/ports.ts';
import type { Message, ObjectRequest } from '../runtime/request.ts';
import type { AdmissionEvent, AdmissionResult } from '../runtime/webhook.ts';

/** Approximate, and for all of the deployment's clusters together. */
export interface QueueDepth {
  waiting: number;
  /** Being worked on, or waiting for a retry. */
  inFlight: number;
  delayed: number;
  deadLetters: number;
}

/** A dead letter that has been taken from its queue. It returns there after a while unless it is removed. */
export interface DeadLetter {
  /** Absent if the message cannot be read. */
  message?: Message<ObjectRequest>;
  reason: string;
  remove(): Promise<unknown>;
  /** Returns it to the dead letters at once. */
  release(): Promise<unknown>;
}

export interface QueueAdmin extends Queues {
  depth(controller: string): Promise<QueueDepth>;
  /** Stops once it has `max` or more. */
  takeDeadLetters(controller: string, max: number): Promise<DeadLetter[]>;
}

/** What a host gives to the commands. */
export interface ClientPorts {
  queues: QueueAdmin;
  table: Table;
}

/** What a host gives to the bridge. */
export interface BridgePorts extends ClientPorts {
  /** Has a batch of reviews answered. `name` is a webhook's `admissionFunction`. */
  invoke(name: string, event: AdmissionEvent): Promise<AdmissionResult>;
  /** Publishes the bridge's counts to where the host's alarms read them. */
  heartbeat(counts: Record<string, number>): Promise<unknown>;
}
