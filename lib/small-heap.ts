/**
 * Listing a large cluster makes much garbage, for which V8 would let the heap grow to several times what is kept.
 * The young generation's size can be set only as Node starts, so the bridge's image does that.
 */
export function keepHeapSmall(): void {
  process.getBuiltinModule('node:v8').setFlagsFromString('--heap-growing-percent=10');
}

/**
 * Stops V8's young generation from growing, which a long list would make it do by over 100 MB. This is for a process
 * whose flags Stowage cannot set: a command, or a function, where Lambda's command line overrides NODE_OPTIONS.
 */
export function keepYoungGenerationSmall(): void {
  process.getBuiltinModule('node:v8').setFlagsFromString('--semi-space-growth-factor=1');
}
