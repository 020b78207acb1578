export { PARTIAL_PARAMETERS, partialParametersOf } from './partial-parameters.ts';
export { MODIFY_SECRET } from './secret.ts';
export { RESIZE_ENTRIES, withoutResizeBackoff } from './state.ts';
