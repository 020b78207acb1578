export const handler = (): Promise<never> => Promise.reject(new Error('no quota webhook is registered'));
