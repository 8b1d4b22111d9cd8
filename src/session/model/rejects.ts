// What a reject tells the model. opencode stores it as the call's error, of which the user needs only the start.
export const NO_OTHER_WAY = " Do not try it another way; go on without it, or ask what they want."
export const BYSTANDERS =
  "\nAny other call that failed with this message was only stopped with it, and can be made again."

export const withoutAdvice = (error: string): string => error.replaceAll(NO_OTHER_WAY, "").replace(BYSTANDERS, "")
