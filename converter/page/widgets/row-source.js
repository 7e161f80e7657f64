// The rows of one table, fetched a page at a time as they are needed.

import { ask } from "../core/api.js";

export class RowSource {
  /** @type {Map<number, Promise<void>>} */
  #requests = new Map();
  /** @type {Map<number, ListedRow[]>} */
  #pages = new Map();

  /** @param {Settings} settings @param {Listing} listing @param {Rows} first The answer for the first page. */
  constructor(settings, listing, first) {
    this.settings = settings;
    this.listing = listing;
    this.first = first;
    this.count = first.count;
    this.pageRows = Math.max(1, first.rows.length);
    this.#pages.set(0, first.rows);
  }

  /** The row, if it has arrived. @param {number} index */
  at(index) {
    return this.#pages.get(Math.floor(index / this.pageRows))?.[index % this.pageRows];
  }

  /** The rows from `start` up to `end`. @param {number} start @param {number} end */
  async between(start, end) {
    const indexes = Array.from({ length: Math.min(end, this.count) - start }, (_, offset) => start + offset);
    for (const page of new Set(indexes.map((index) => Math.floor(index / this.pageRows)))) {
      if (!this.#pages.has(page)) await this.#fetch(page);
    }
    return indexes.flatMap((index) => this.at(index) ?? []);
  }

  /** @param {number} page */
  #fetch(page) {
    const fetchPage = async () => {
      const answer = await ask("rows", this.settings, { ...this.listing, start: page * this.pageRows });
      this.#pages.set(page, answer.rows);
    };
    if (!this.#requests.has(page)) this.#requests.set(page, fetchPage());
    return this.#requests.get(page);
  }
}
