// What a user's tags allow. The broker checks them; the console only leaves out what would be refused.

/** @import { User } from "./types.js" */

/** @param {User} user */
export function isAdministrator(user) {
  return user.tags.includes("administrator");
}

/** @param {User} user */
export function isMonitor(user) {
  return isAdministrator(user) || user.tags.includes("monitoring");
}

/** @param {User} user */
export function isPolicymaker(user) {
  return isAdministrator(user) || user.tags.includes("policymaker");
}
