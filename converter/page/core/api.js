// Asks the converter, which does all the analysis.

/** The converter's reason for not answering. `field` names the box that holds a bad pattern. */
export class Refusal extends Error {
  /** @param {{message: string, field?: string}} reason */
  constructor({ message, field }) {
    super(message);
    this.field = field;
  }
}

/** A newer question has made the answer useless. */
export class Superseded extends Error {}

/** @param {object} question */
export async function post(question) {
  const response = await fetch("ask", { method: "POST", body: JSON.stringify(question) }).catch(() => {
    throw new Refusal({
      message: "The converter has ended. Run `converter view` again, and open its new URL.",
    });
  });
  if (response.ok) return response;
  throw new Refusal(response.status === 400 ? await response.json() : { message: await response.text() });
}

/**
 * @template {keyof Topics} T
 * @param {T} topic
 * @param {Partial<Settings>} settings
 * @param {Topics[T]["question"]} question
 * @returns {Promise<Topics[T]["answer"]>}
 */
export async function ask(topic, settings, question) {
  return (await post({ topic, settings, ...question })).json();
}

/**
 * Makes an `ask` for one part of the page. A repeated question gets the same object without a request, and an
 * answer that arrives after a newer question is thrown away as `Superseded`.
 * @template {keyof Topics} T
 * @param {T} topic
 */
export function asker(topic) {
  /** @type {{key: string, answer: Promise<Topics[T]["answer"]>} | undefined} */
  let last;
  /** @param {Partial<Settings>} settings @param {Topics[T]["question"]} question */
  return async (settings, question) => {
    const key = JSON.stringify([settings, question]);
    if (last?.key !== key) last = { key, answer: ask(topic, settings, question) };
    const own = last;
    await Promise.allSettled([own.answer]);
    if (own !== last) throw new Superseded();
    return own.answer;
  };
}
