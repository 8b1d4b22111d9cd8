import { feed } from "./feed.ts"
import { requests } from "./requests.ts"
import { servers } from "./servers.ts"
import { storage } from "./storage.ts"

export const SCENARIOS = [...storage, ...feed, ...requests, ...servers]
