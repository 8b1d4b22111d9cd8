// Editors read titles and options as Markdown, and content as text with no terminal behind it.
import { stripVTControlCharacters } from "node:util"
import { escaped, quoted } from "../session/model/content.ts"

/** What Markdown would take out of a line or turn into something else. */
const MARKUP =
  /[`]|\\[!-/:-@[-`{-~]|\*\S.*\*|(?<![\p{L}\p{N}_])_+\S.*_(?![\p{L}\p{N}])|~.*~|\]\(|\]\[|<[/!?a-z]|&#?\w+;|^\s*([#>+*-]|\d+[.)])\s/isu
const MARKS = /[`\\*_~[\]<&#>]/

/** Code spans read well also in an editor that shows the title as it is, which backslashes would not. */
export function asText(title: string, whole = false): string {
  if (!MARKUP.test(title)) return title
  return whole ? quoted(title) : title.replace(/\S+/g, (word) => (MARKS.test(word) ? quoted(word) : word))
}

/** Plain text as Markdown, in which only its code spans count. */
export const asParagraphs = (text: string): string =>
  text
    .split(/((?<!`)`[^`\n]+`(?!`))/)
    .map((part, index) => (index % 2 ? part : escaped(part).replaceAll("\n", "\n\n")))
    .join("")

export const withoutColours = (text: string): string =>
  text.includes("\u001b") ? stripVTControlCharacters(text) : text
