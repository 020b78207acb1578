import { SECOND } from '../../clock.ts';

/** The token or client certificate that a login gives. */
export interface Credential {
  authorization?: string;
  cert?: string | Buffer;
  key?: string | Buffer;
  /** Epoch milliseconds. */
  expires: number;
}

/** A credential that has expired on arrival, as with a wrong clock, still serves the request for which it was obtained. */
const MIN_LIFE = SECOND;

/** Keeps a credential until it expires. Requests that need one at the same time share one login, and so one prompt. */
export class Login {
  readonly #obtain: () => Promise<Credential>;
  #credential: Credential | undefined;
  #pending: Promise<Credential> | undefined;

  constructor(obtain: () => Promise<Credential>) {
    this.#obtain = obtain;
  }

  async credential(): Promise<Credential> {
    if (this.#credential && Date.now() < this.#credential.expires) return this.#credential;
    this.#pending ??= this.#obtain()
      .then((credential) => {
        this.#credential = { ...credential, expires: Math.max(credential.expires, Date.now() + MIN_LIFE) };
        return this.#credential;
      })
      .finally(() => {
        this.#pending = undefined;
      });
    return this.#pending;
  }

  /** Discards a credential that got a 401, unless a newer one has already replaced it. */
  forget(refused: Credential): void {
    if (this.#credential === refused) this.#credential = undefined;
  }
}
