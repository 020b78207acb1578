import { randomUUID } from 'node:crypto';
import { ServerCredentials } from '@grpc/grpc-js';
import { BackendError } from '../../lib/backends/backend.ts';
import { providerService } from '../../lib/backends/provider/grpc.ts';
import { CREATE_OR_UPDATE, type Identity } from '../../lib/backends/provider/provider.ts';
import type { TlsFiles } from '../../lib/tls-files.ts';
import { type GrpcServer, type Methods, serveGrpc } from '../grpc.ts';

export interface Consumer {
  id: string;
  ticket: string;
  clientID: string;
}

interface ProviderOptions {
  /** The provider adds to it and removes from it. */
  consumers: Consumer[];
  accepts(ticket: string): boolean;
  /** The objects that a consumer should have. Bytes are sent as they are. */
  objectsFor(consumer: Consumer): unknown[];
  changed?(): void;
}

type ById = { storageConsumerUUID: string };

/** A storage provider. A ticket serves one client, who may ask again, and is free once that client has left. */
export function smallProvider({ consumers, accepts, objectsFor, changed }: ProviderOptions): Methods {
  const find = ({ storageConsumerUUID }: ById): Consumer => {
    const consumer = consumers.find(({ id }) => id === storageConsumerUUID);
    if (!consumer) throw new BackendError('NotFound', 'no such consumer');
    return consumer;
  };

  return {
    OnboardConsumer({ onboardingTicket: ticket, clientID }: Identity & { onboardingTicket: string }) {
      if (!accepts(ticket)) throw new BackendError('InvalidArgument', 'the ticket is not valid');
      const holder = consumers.find((consumer) => consumer.ticket === ticket);
      if (holder && holder.clientID !== clientID) throw new BackendError('InvalidArgument', 'the ticket is used');
      if (holder) return { storageConsumerUUID: holder.id };
      const id = randomUUID();
      consumers.push({ id, ticket, clientID });
      changed?.();
      return { storageConsumerUUID: id };
    },

    GetDesiredClientState(request: ById) {
      const encode = (object: unknown): Uint8Array =>
        object instanceof Uint8Array ? object : Buffer.from(JSON.stringify(object));
      return {
        kubeObjects: objectsFor(find(request)).map((object) => ({ bytes: encode(object), op: CREATE_OR_UPDATE })),
      };
    },

    ReportStatus(request: ById) {
      find(request);
      return {};
    },

    OffboardConsumer(request: ById) {
      consumers.splice(consumers.indexOf(find(request)), 1);
      changed?.();
      return {};
    },
  };
}

export function serveProvider(methods: Methods, { cert, key }: TlsFiles, port = 0): Promise<GrpcServer> {
  const pair = { cert_chain: Buffer.from(cert), private_key: Buffer.from(key) };
  return serveGrpc(providerService, methods, `127.0.0.1:${port}`, ServerCredentials.createSsl(null, [pair]));
}
