export function startManaging() {}
