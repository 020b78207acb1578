import { randomUUID } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BackendError, type Parameters } from '../../lib/backends/backend.ts';

interface DirectoryVolume {
  id: string;
  name: string;
  bytes: string;
  /** The mutable parameters, as last set. */
  attributes: Parameters;
}

const RECORD = 'volume.json';

/** Volumes as folders: `<id>/volume.json` and `<id>/data/`. A volume exists once its record does. */
export class DirectoryVolumes {
  readonly #directory: string;
  readonly #byId = new Map<string, DirectoryVolume>();
  readonly #idByName = new Map<string, string>();

  constructor(directory: string) {
    this.#directory = directory;
    mkdirSync(directory, { recursive: true });
    for (const id of readdirSync(directory)) {
      const record = join(directory, id, RECORD);
      if (existsSync(record)) this.#remember(JSON.parse(readFileSync(record, 'utf8')));
    }
  }

  list(): DirectoryVolume[] {
    return [...this.#byId.values()];
  }

  named(name: string): DirectoryVolume | undefined {
    return this.#byId.get(this.#idByName.get(name) ?? '');
  }

  get(id: string): DirectoryVolume {
    const volume = this.#byId.get(id);
    if (!volume) throw new BackendError('NotFound', `no volume ${id}`);
    return volume;
  }

  create(volume: Omit<DirectoryVolume, 'id'>, cloneOf?: string): DirectoryVolume {
    const id = randomUUID();
    const data = join(this.#directory, id, 'data');
    if (cloneOf) cpSync(join(this.#directory, this.get(cloneOf).id, 'data'), data, { recursive: true });
    else mkdirSync(data, { recursive: true });
    return this.save({ ...volume, id });
  }

  save(volume: DirectoryVolume): DirectoryVolume {
    const record = join(this.#directory, volume.id, RECORD);
    writeFileSync(`${record}.new`, JSON.stringify(volume));
    renameSync(`${record}.new`, record);
    return this.#remember(volume);
  }

  delete(id: string): void {
    const volume = this.#byId.get(id);
    if (!volume) return;
    rmSync(join(this.#directory, id, 'data'), { recursive: true, force: true });
    rmSync(join(this.#directory, id), { recursive: true, force: true });
    this.#byId.delete(id);
    this.#idByName.delete(volume.name);
  }

  #remember(volume: DirectoryVolume): DirectoryVolume {
    this.#byId.set(volume.id, volume);
    this.#idByName.set(volume.name, volume.id);
    return volume;
  }
}
