export const LOADED_CALLS = [];
