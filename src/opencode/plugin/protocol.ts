// The plugin sends each `FileRequest` as this event, and gets its `FileAnswer` through the method `answer`.
export const PLUGIN_ID = "acp-opencode"
export const FILE_EVENT = `rpc.${PLUGIN_ID}.file`
