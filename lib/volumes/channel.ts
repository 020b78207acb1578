import { type ChannelCredentials, type ChannelOptions, credentials } from '@grpc/grpc-js';
import type { DriverSettings } from '../config/driver.ts';
import { InputError } from '../errors.ts';

export interface ChannelSecurity {
  credentials: ChannelCredentials;
  options: ChannelOptions;
}

export async function channelSecurity({ tls }: DriverSettings, _component: string): Promise<ChannelSecurity> {
  if (tls) throw new InputError('this release cannot reach a driver over TLS');
  return { credentials: credentials.createInsecure(), options: {} };
}
