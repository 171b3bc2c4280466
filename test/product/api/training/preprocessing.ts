export const PREPROCESSING_CALLS = [];
