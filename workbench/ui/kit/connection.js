// What the page does when the server gives no answer.
const RETRY_MS = 3000;

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Whether the server is there. If it wants a login, this address shows the form, which leads back here. */
export async function probe() {
  const response = await fetch("robots.txt", { cache: "no-store" }).catch(() => undefined);
  if (response?.status === 401) location.reload();
  return Boolean(response?.ok);
}

/** @type {Promise<void> | undefined} */
let waiting;

export function reconnected() {
  waiting ??= (async () => {
    do await pause(RETRY_MS);
    while (!(await probe()));
    waiting = undefined;
  })();
  return waiting;
}
