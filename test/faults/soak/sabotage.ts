const preloading = (file: string) => ({ NODE_OPTIONS: `--import ${new URL(file, import.meta.url)}` });

/** Each is the environment in which Stowage's process runs without one safeguard. */
export const SOAK_SABOTAGE = {
  'watch-recovery': preloading('./without-watch-recovery.ts'),
  'hold-guard': preloading('./without-hold-guard.ts'),
};
