export const DATA_CALLS = [];
