export function startPrompt() {}
