// The project that the checks edit. It is also what the pictures show, so it reads like real code.
export const CART = `import { type Coupon, discount } from "./coupon"

export interface Item {
  name: string
  cents: number
  quantity: number
}

export function subtotal(items: Item[]) {
  let sum = 0
  for (const item of items) {
    sum += item.cents
  }
  return sum
}

export function total(items: Item[], coupon?: Coupon) {
  const sum = subtotal(items)
  if (!coupon) return sum
  return sum - discount(coupon, sum)
}
`

const COUPON = `export type Coupon = { percent: number } | { cents: number }

export function discount(coupon: Coupon, sum: number) {
  if ("cents" in coupon) return coupon.cents
  return Math.round((sum * coupon.percent) / 100)
}
`

export const PATH = "src/cart.ts"
export const FILES = { [PATH]: CART, "src/coupon.ts": COUPON }

/** Each is the old text and the new. */
export const COUNT_QUANTITY = ["sum += item.cents", "sum += item.cents * item.quantity"] as const
export const STOP_AT_ZERO = [
  "return sum - discount(coupon, sum)",
  "return Math.max(0, sum - discount(coupon, sum))",
] as const
