export function startConversations() {}
