import { KubeError } from './errors.ts';
import { attributesClasses, resourcePath } from './resources.ts';
import type { KubeRequest, Transport } from './transport.ts';

type Answer = Awaited<ReturnType<Transport>>;

/** Newest first. Their fields are the same. Kubernetes 1.31 to 1.33 serve the second, if its feature gate is on. */
const ATTRIBUTES_CLASS_VERSIONS = [attributesClasses.apiVersion, 'storage.k8s.io/v1beta1'];

const ROOT = resourcePath(attributesClasses);

/** A 404 for an object names the object. One for a path that is not served names nothing. */
const isUnserved = ({ status, body }: Answer): boolean =>
  status === 404 && !KubeError.fromResponse(status, body).status.details?.name;

/**
 * Sends requests for VolumeAttributesClasses to the version that one cluster serves. It asks the discovery API whenever
 * the last one is not served, so it follows an upgrade of the cluster.
 */
export class ServedVersion {
  #apiVersion = attributesClasses.apiVersion;

  route(request: KubeRequest): KubeRequest {
    if (!request.path.startsWith(ROOT)) return request;
    const apiVersion = this.#apiVersion;
    const path = resourcePath({ ...attributesClasses, apiVersion }) + request.path.slice(ROOT.length);
    const { body } = request;
    const isTyped = typeof body === 'object' && body !== null && 'apiVersion' in body;
    return { ...request, path, body: isTyped ? { ...body, apiVersion } : body };
  }

  async send(request: KubeRequest, transport: Transport): Promise<Answer> {
    const answer = await transport(this.route(request));
    if (!request.path.startsWith(ROOT) || !isUnserved(answer)) return answer;
    const { deadline, signal } = request;
    for (const apiVersion of ATTRIBUTES_CLASS_VERSIONS) {
      const discovery = await transport({ method: 'GET', path: `/apis/${apiVersion}`, deadline, signal });
      if (discovery.status === 404) continue;
      // A failed discovery must not look like a cluster that lacks the kind.
      if (discovery.status !== 200) return discovery;
      const { resources }: { resources: { name: string }[] } = JSON.parse(discovery.body);
      if (!resources.some(({ name }) => name === attributesClasses.plural)) continue;
      this.#apiVersion = apiVersion;
      return transport(this.route(request));
    }
    return answer;
  }
}
