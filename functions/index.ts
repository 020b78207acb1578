import { strictSettings } from '../lib/config/resolve.ts';
import { type ClusterSettings, isEnabled } from '../lib/config/schema.ts';
import { InputError } from '../lib/errors.ts';
import type { CustomResource } from '../lib/kube/custom-resource.ts';
import type { Controller } from '../lib/runtime/controller.ts';
import type { Webhook } from '../lib/runtime/webhook.ts';
import { modify } from './modify/controller.ts';
import { protection } from './protection/controller.ts';
import { pvSave } from './pv-save/controller.ts';
import { quota } from './quota/controller.ts';
import { storageClient } from './storage-client/controller.ts';
import { trash } from './trash/controller.ts';

/** The only list of controllers. The bridge, the sweep, the commands, the chart and the stack all follow it. */
export const CONTROLLERS: readonly Controller[] = [pvSave, protection, modify, quota, storageClient, trash];

export const CONTROLLER_NAMES: readonly string[] = CONTROLLERS.map(({ name }) => name);

export const WEBHOOKS: readonly Webhook[] = CONTROLLERS.flatMap(({ webhook }) => webhook ?? []);

export const CUSTOM_RESOURCES: readonly CustomResource[] = CONTROLLERS.flatMap(
  ({ customResources = [] }) => customResources,
);

/** The schema of the settings file, with every controller's section. */
export const SETTINGS_SCHEMA = strictSettings(CONTROLLERS);

export function enabledControllers(settings: ClusterSettings): Controller[] {
  return CONTROLLERS.filter(({ name }) => isEnabled(settings, name));
}

export function controllerNamed(name: string): Controller {
  const controller = CONTROLLERS.find((each) => each.name === name);
  if (!controller) throw new InputError(`there is no controller "${name}"`);
  return controller;
}
