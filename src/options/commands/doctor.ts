import { DECODER } from '../groups.js';
import { toggle } from '../kinds.js';
import { defineCommand } from '../table.js';

export const DOCTOR = defineCommand({
  name: 'doctor',
  summary: 'Say what is installed, and how to fix what is missing',
  options: { build: toggle('Compile the addon first'), ...DECODER },
  examples: [['doctor --build', 'After an install that blocked scripts']],
});
