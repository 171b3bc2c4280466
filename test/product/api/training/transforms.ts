export const TRANSFORMS_CALLS = [];
