"""Goal analysis: conversion rates, funnels, conversion paths, drop-off pages and conversion probabilities."""
