import assert from 'node:assert';
import { Connection } from '../../../lib/kube/transport.ts';

const { stream } = Connection.prototype;
assert(stream, 'Connection has no method stream to replace');

// Loaded into Stowage's process ahead of its own code. Nothing then handles the error of a watch whose stream is cut.
Connection.prototype.stream = async function (request, signal) {
  const response = await stream.call(this, request, signal);
  return response.on('error', (error) => {
    if (!signal.aborted) throw error;
  });
};
