import type { Command } from "commander"
export const CLIENTS = ["zed", "jetbrains", "neovim", "emacs", "acpx"] as const
export type Client = (typeof CLIENTS)[number]
export function printConfig(_client: Client, _program: Command): void {}
