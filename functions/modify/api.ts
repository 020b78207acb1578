export { MODIFY_SECRET, PARTIAL_PARAMETERS } from './names.ts';
export { partialParametersOf } from './partial-parameters.ts';
export { RESIZE_ENTRIES, withoutResizeBackoff } from './state.ts';
