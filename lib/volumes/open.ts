import type { DriverSettings } from '../config/driver.ts';
import { InputError } from '../errors.ts';
import type { VolumeBackend } from './backend.ts';

export interface BackendAddress {
  /** The function or command that will make the calls. */
  component: string;
  cluster: string;
  driver: string;
  settings: DriverSettings;
}

/** gRPC loads on first use, which keeps it out of every cold start that does not need it. */
export async function openBackend({ component, driver, settings }: BackendAddress): Promise<VolumeBackend> {
  if (!settings.endpoint) throw new InputError(`driver "${driver}" has no endpoint`);
  const [{ CsiBackend }, { channelSecurity }] = await Promise.all([import('./csi.ts'), import('./channel.ts')]);
  const { credentials, options } = await channelSecurity(settings, component);
  return new CsiBackend(driver, settings.endpoint, credentials, options);
}
