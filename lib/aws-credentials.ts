export interface StaticCredentials {
  accessKeyId: string;
  secretAccessKey: string;
}

/** Nothing leaves the choice to the SDK. The local stack asks for dummies, and keeps the user's own for kubeconfig plugins. */
export function credentialsOverride(): StaticCredentials | undefined {
  return process.env.STOWAGE_DUMMY_CREDENTIALS ? { accessKeyId: 'local', secretAccessKey: 'local' } : undefined;
}
