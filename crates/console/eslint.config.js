import js from '@eslint/js';

const MARKUP = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'setHTMLUnsafe', 'srcdoc', 'write'];

export default [
  js.configs.recommended,
  {
    rules: {
      // The type checker knows the browser's globals.
      'no-undef': 'off',
      'no-eval': 'error',
      'no-restricted-properties': ['error', ...MARKUP.map((property) => ({ property, message: 'Cluster text stays text: use h().' }))],
      eqeqeq: ['error', 'smart'],
      'prefer-const': 'error',
    },
  },
];
