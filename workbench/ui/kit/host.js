// What page.py hands over from Gradio. A server function gives undefined when the server does not answer.
/**
 * @typedef {Record<string, string>} Fields
 * @typedef {{regions?: Fields, fields?: Fields, notice?: string, error?: string, cause?: string, address?: Fields,
 *   download?: string, go?: string, discard?: string, show?: string, then?: [string, string, Fields]}} Reply
 * @typedef {Promise<{replies: Reply[], stream?: string, pause_ms?: number, lost?: boolean} | undefined>} Answer
 * @typedef {object} Host
 * @property {{act(request: object): Answer, more(stream: string): Answer, close(stream: string): unknown,
 *   user(): Promise<string | undefined>, catalog(): Promise<any>, opencl(): Promise<any>,
 *   preset(source: object): Promise<any>, models(): Promise<Record<string, Record<string, Fields>> | undefined>,
 *   resolved(columns: object): Promise<Record<string, unknown>[] | undefined>}} server
 * @property {(file: File) => Promise<{path: string}>} upload
 * @property {(tab: string) => void} selectTab
 * @property {() => boolean} isDark
 * @property {string[]} tabs
 * @property {string} plotly
 */

/** @type {Host} */
export const host = Reflect.get(window, "workbenchHost");
